// Package sqlexample shows exactly-once writes to a SQL database. It is a module
// of its own so that trackstate does not depend on SQLite.
package sqlexample

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	_ "modernc.org/sqlite"

	"github.com/trackstate/trackstate/dstream"
)

const schema = `
	CREATE TABLE totals   (word TEXT PRIMARY KEY, total INTEGER NOT NULL);
	CREATE TABLE progress (job TEXT PRIMARY KEY, batch INTEGER NOT NULL);`

type wordCounts = dstream.RDD[dstream.Pair[string, int64]]

// addOnce adds a batch's counts to the totals. The same transaction records the
// batch's number, so a batch that is offered again changes nothing.
func addOnce(ctx context.Context, db *sql.DB, counts wordCounts, batch dstream.Batch) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after Commit

	claim, err := tx.ExecContext(ctx, `
		INSERT INTO progress VALUES ($1, $2)
		ON CONFLICT (job) DO UPDATE SET batch = excluded.batch WHERE progress.batch < excluded.batch`,
		batch.JobID, batch.Number)
	if err != nil {
		return err
	}
	if claimed, err := claim.RowsAffected(); err != nil || claimed == 0 {
		return err
	}
	for count := range counts.All() {
		if _, err := tx.ExecContext(ctx, `
			INSERT INTO totals VALUES ($1, $2)
			ON CONFLICT (word) DO UPDATE SET total = totals.total + excluded.total`,
			count.Key, count.Value); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// The first run dies just after the database has committed batch 2, so the
// second is offered that batch again.
func Example() {
	db, err := openDatabase()
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	dir, _ := os.MkdirTemp("", "checkpoint")
	defer os.RemoveAll(dir)

	input := dstream.QueueOf([]string{"to", "be"}, []string{"or", "not", "to"}, []string{"be"})
	for range 2 {
		ssc := dstream.NewContext(time.Second, dstream.WithCheckpointDir(dir))
		counts := dstream.CountByValue(dstream.QueueStream(ssc, input))
		counts.ForeachRDD(func(ctx context.Context, rdd wordCounts, batch dstream.Batch) error {
			fmt.Println("batch", batch.Number, "may be a repeat:", batch.MaybeRepeat)
			if err := addOnce(ctx, db, rdd, batch); err != nil {
				return err
			}
			if batch.Number == 2 && !batch.MaybeRepeat {
				return dstream.Permanent(errors.New("connection lost"))
			}
			return nil
		})
		fmt.Println("run ended:", ssc.Run(context.Background()))
	}
	fmt.Println(readTotals(db))
	// Output:
	// batch 1 may be a repeat: false
	// batch 2 may be a repeat: false
	// run ended: batch 2: sink "foreachRDD-1": connection lost
	// batch 2 may be a repeat: true
	// batch 3 may be a repeat: false
	// run ended: <nil>
	// [be=2 not=1 or=1 to=2] <nil>
}

func openDatabase() (*sql.DB, error) {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1) // each connection would have a database of its own
	if _, err := db.ExecContext(context.Background(), schema); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func readTotals(db *sql.DB) (totals []string, err error) {
	rows, err := db.QueryContext(context.Background(), `SELECT word || '=' || total FROM totals ORDER BY word`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var total string
		if err := rows.Scan(&total); err != nil {
			return nil, err
		}
		totals = append(totals, total)
	}
	return totals, rows.Err()
}
