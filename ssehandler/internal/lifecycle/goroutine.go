package lifecycle

// Wake fills a channel of one slot, unless it is full already.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// RunIsolated runs the user's code and waits for it. It uses a goroutine of its
// own, so that a runtime.Goexit in f, as from testing's FailNow, ends nothing else.
func RunIsolated(f func()) { <-StartIsolated(f) }

// StartIsolated is [RunIsolated] without the wait. The channel closes when f has ended.
func StartIsolated(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	return done
}

// IsClosed reports whether a channel that is never sent on has been closed.
func IsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
