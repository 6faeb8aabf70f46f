package dstream_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/statespec"
)

// An HTTP handler counts votes. Every vote that got a 202 is counted once,
// whatever happens to the process afterwards.
func ExamplePushStream() {
	dir, err := os.MkdirTemp("", "votes")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	serve := func(choices ...string) {
		ctx := context.Background()
		ssc := dstream.NewContext(time.Second, dstream.WithCheckpointDir(dir))
		votes := dstream.PushStream[dstream.Pair[string, int]](ssc).Name("votes")
		totals := dstream.MapWithState(votes, statespec.Function(func(_ string, n int, total *statespec.State[int]) (int, bool) {
			total.Update(total.GetOrElse(0) + n)
			return 0, false
		})).State()
		if err := ssc.Start(ctx); err != nil {
			panic(err)
		}

		handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if err := votes.Send(r.Context(), dstream.Pair[string, int]{Key: r.FormValue("for"), Value: 1}); err != nil {
				http.Error(w, "try again later", http.StatusServiceUnavailable)
				return
			}
			w.WriteHeader(http.StatusAccepted)
		})
		for _, choice := range choices {
			handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/vote?for="+choice, nil))
		}

		if err := ssc.Stop(ctx); err != nil { // processes all that was acknowledged
			panic(err)
		}
		tea, _, err := totals.Lookup(ctx, "tea")
		fmt.Println("tea:", tea, err)
	}
	serve("tea", "coffee", "tea")
	serve("tea") // after a restart
	// Output:
	// tea: 2 <nil>
	// tea: 3 <nil>
}
