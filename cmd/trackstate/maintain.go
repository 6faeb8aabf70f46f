package main

import (
	"context"
	"fmt"

	"github.com/trackstate/trackstate/checkpoint"
)

func (t *tool) verify(ctx context.Context) error {
	report, err := checkpoint.Verify(ctx, t.store)
	if err != nil {
		return err
	}
	for _, problem := range report.Problems {
		fmt.Fprintln(t.stdout, problem)
	}
	switch {
	case len(report.Problems) == 0:
		fmt.Fprintf(t.stdout, "ok: %d files, %s\n", report.Objects, formatSize(report.Bytes))
		return nil
	case report.Recoverable:
		return fmt.Errorf("%s is damaged, but the job can start from it with nothing lost", t.store)
	}
	return fmt.Errorf("%s is damaged, and the job cannot start from it", t.store)
}

func (t *tool) backup(ctx context.Context) error {
	dest, err := t.openStore(ctx, t.operand)
	if err != nil {
		return err
	}
	info, err := checkpoint.Backup(ctx, t.store, dest)
	if err != nil {
		return err
	}
	fmt.Fprintf(t.stdout, "copied job %s up to batch %d to %s: %d files, %s\n",
		info.Manifest.JobID, info.LastBatch, dest, info.Objects, formatSize(info.Bytes))
	return nil
}
