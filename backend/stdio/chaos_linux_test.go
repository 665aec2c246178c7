//go:build chaos

package stdio_test

import "testing"

func TestNothingIsLeftOf500Sessions(t *testing.T) { checkNothingIsLeft(t, 500) }
