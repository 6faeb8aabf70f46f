package sqlexample

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/dstreamtest"
)

// checkCrashes runs addOnce through every crash, after a statement of its own.
func checkCrashes(t *testing.T, beforeEachBatch string) error {
	db, err := openDatabase()
	require.NoError(t, err)
	defer db.Close()
	return dstreamtest.CheckCrashes(dstreamtest.Scenario[string, string]{
		Pipeline: func(_ *dstream.Context, words *dstream.DStream[string]) dstream.Stream[string] {
			dstream.CountByValue(words).ForeachRDD(func(ctx context.Context, rdd wordCounts, batch dstream.Batch) error {
				if _, err := db.ExecContext(ctx, beforeEachBatch); err != nil {
					return err
				}
				return addOnce(ctx, db, rdd, batch)
			})
			return nil
		},
		Input:   [][]string{{"to", "be"}, {"or", "not", "to"}},
		Options: []dstream.Option{dstream.WithPartitions(2)},
		ResetSink: func() error {
			_, err := db.ExecContext(t.Context(), `DELETE FROM totals; DELETE FROM progress`)
			return err
		},
		ReadSink: func() ([]string, error) { return readTotals(db) },
	})
}

func TestTotalsAreExactThroughEveryCrash(t *testing.T) {
	require.NoError(t, checkCrashes(t, `SELECT 1`))
}

func TestTotalsAreWrongWithoutTheBatchNumber(t *testing.T) {
	require.ErrorIs(t, checkCrashes(t, `DELETE FROM progress`), dstreamtest.ErrDiverged)
}
