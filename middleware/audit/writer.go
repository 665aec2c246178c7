package audit

import "net/http"

// statusWriter tells its exchange of the status before the client hears of it.
type statusWriter struct {
	http.ResponseWriter
	exchange *exchange
	begun    bool
}

func (w *statusWriter) begin(status int) {
	if !w.begun && status >= http.StatusOK {
		w.begun = true
		w.exchange.setStatus(status, w.Header().Get(headerSession))
	}
}

func (w *statusWriter) WriteHeader(status int) {
	w.begin(status)
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Write(p []byte) (int, error) {
	w.begin(http.StatusOK)
	return w.ResponseWriter.Write(p)
}

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Flush is for handlers that assert [http.Flusher] and do not unwrap.
func (w *statusWriter) Flush() { _ = w.FlushError() }

func (w *statusWriter) FlushError() error {
	w.begin(http.StatusOK)
	return http.NewResponseController(w.ResponseWriter).Flush()
}
