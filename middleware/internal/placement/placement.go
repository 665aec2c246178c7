// Package placement tells a plugin's Middleware whether it is being put in a stack or stands alone.
package placement

import "sync/atomic"

// Flag relies on a stack calling a plugin's Start and then its Middleware once.
// So one plugin can serve in a stack and alone. The zero value is ready.
type Flag struct{ starting atomic.Bool }

// Start is for Plugin.Start.
func (f *Flag) Start() { f.starting.Store(true) }

// Take is for Plugin.Middleware, and reports whether a stack has called it. Plugin.Shutdown
// calls it too, because a stack may fail to build after Start.
func (f *Flag) Take() (inStack bool) { return f.starting.Swap(false) }
