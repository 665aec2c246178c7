package ssehandler

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

type requestKey struct{}

// afterItsRequest returns the context of a call whose request has ended.
func afterItsRequest() *callContext {
	request, end := context.WithCancelCause(context.WithValue(context.Background(), requestKey{}, "kept"))
	end(errors.New("the request's cause"))
	return &callContext{request: request}
}

func TestACallKeepsTheValuesOfItsRequestButNotItsEnd(t *testing.T) {
	ctx := afterItsRequest()
	for range 2 { // before anyone has waited, and after
		assert.Equal(t, "kept", ctx.Value(requestKey{}))
		assert.NoError(t, ctx.Err())
		assert.NoError(t, context.Cause(ctx))
		select {
		case <-ctx.Done():
			assert.Fail(t, "the call has ended with its request")
		default:
		}
	}
	_, bounded := ctx.Deadline()
	assert.False(t, bounded)
}

func TestTheFirstCauseStandsWhetherOrNotAnyoneWaited(t *testing.T) {
	first := errors.New("first")
	for _, waited := range []bool{false, true} {
		for cause, want := range map[error]error{first: first, nil: context.Canceled} {
			ctx := afterItsRequest()
			if waited {
				ctx.Done()
			}
			ctx.cancel(cause)
			ctx.cancel(errors.New("second"))
			assert.Equal(t, want, context.Cause(ctx))
			assert.Equal(t, context.Canceled, ctx.Err())
			<-ctx.Done()
		}
	}
}

func TestContextsMadeFromACallsEndWithItAndCostNoGoroutine(t *testing.T) {
	ctx, cause := afterItsRequest(), errors.New("cause")
	before := runtime.NumGoroutine()
	children := make([]context.Context, 1000)
	for i := range children {
		child, cancel := context.WithCancel(ctx)
		t.Cleanup(cancel)
		children[i] = child
	}
	assert.Less(t, runtime.NumGoroutine()-before, len(children)/2)
	ctx.cancel(cause)
	for _, child := range children {
		assert.Equal(t, cause, context.Cause(child))
	}
}

func TestAWaitThatBeginsAsTheCallEndsSeesIt(t *testing.T) {
	cause := errors.New("cause")
	for range 1000 {
		ctx := afterItsRequest()
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() {
				<-ctx.Done()
				assert.Equal(t, cause, context.Cause(ctx))
			})
		}
		wg.Go(func() { assert.Contains(t, fmt.Sprint(ctx), "WithCancel") })
		wg.Go(func() { ctx.cancel(cause) })
		wg.Wait()
	}
}
