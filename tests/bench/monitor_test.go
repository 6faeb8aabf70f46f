package bench

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/monitor"
	"github.com/trackstate/trackstate/tests/bench/job"
	"github.com/trackstate/trackstate/tests/bench/kit"
)

// BenchmarkMonitor runs count without and with a monitor, in turns. The monitor
// is asked for its status and metrics once a second, as by an open dashboard.
func BenchmarkMonitor(b *testing.B) {
	w, err := kit.NewWorkload("count", 1, "")
	require.NoError(b, err)
	var ratios []float64
	for b.Loop() {
		plain, err := job.Run(w, b.TempDir())
		require.NoError(b, err)
		mon := monitor.New(monitor.WithState())
		ctx, stop := context.WithCancel(b.Context())
		go poll(ctx, mon)
		watched, err := job.Run(w, b.TempDir(), dstream.WithListener(mon.Listener()))
		stop()
		require.NoError(b, err)
		ratios = append(ratios, watched.Seconds/plain.Seconds)
	}
	b.ReportMetric(kit.Percentile(ratios, 50), "time-with/without")
}

func poll(ctx context.Context, mon http.Handler) {
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			for _, path := range []string{"/api/status", "/metrics"} {
				mon.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil))
			}
		}
	}
}
