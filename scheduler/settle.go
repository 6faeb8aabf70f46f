package scheduler

import (
	"context"

	"github.com/trackstate/trackstate/checkpoint"
)

// settle measures all state while no task runs, and shares out the memory limit.
func (e *embedded) settle(ctx context.Context) error {
	budget := e.graph.Budget
	if budget == nil || !budget.Spilled() {
		// Too little work to be worth a goroutine.
		for op, partitions := range e.partitions {
			for _, table := range op.Tables {
				for p := range partitions {
					table.Measure(p)
				}
			}
		}
	} else if err := e.eachPartition(ctx, Table.Measure); err != nil {
		return err
	}
	if budget == nil {
		return nil
	}
	if err := budget.Share(); err != nil || !budget.Spilled() {
		return err
	}
	return e.eachPartition(ctx, Table.Fit)
}

func (e *embedded) eachPartition(ctx context.Context, fn func(Table, int)) error {
	for _, op := range e.graph.Operators {
		for _, table := range op.Tables {
			if err := e.pool.each(ctx, e.partitions[op], func(p int) error { fn(table, p); return nil }); err != nil {
				return err
			}
		}
	}
	return nil
}

// settleRows is how many restored rows stand for a batch.
const settleRows = 1 << 16

// settling has a long restore settle now and then, so that the tables that came
// before it make way.
func (e *embedded) settling(ctx context.Context, from Stored) Stored {
	read, count := from.Read, 0
	from.Read = func(fn func([]checkpoint.Row) error) error {
		return read(func(rows []checkpoint.Row) error {
			if count += len(rows); count >= settleRows {
				count = 0
				if err := e.settle(ctx); err != nil {
					return err
				}
			}
			return fn(rows)
		})
	}
	return from
}
