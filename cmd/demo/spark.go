package main

import (
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"github.com/trackstate/trackstate/dstream/spark"
)

// clustering has the flags that move a job to a Spark cluster.
type clustering struct {
	master, program string
	conf, args      []string
	startTimeout    time.Duration
}

func (c *clustering) register(fs *pflag.FlagSet) {
	fs.StringVar(&c.master, "spark-master", "", "run on the Spark cluster at `URL`, such as spark://HOST:7077 or local[2]; needs SPARK_HOME and --checkpoint-dir")
	fs.StringArrayVar(&c.conf, "spark-conf", nil, "set a Spark property, as `NAME=VALUE`; may be repeated")
	fs.StringArrayVar(&c.args, "spark-arg", nil, "pass `ARG` on to spark-submit, as in --spark-arg=--executor-cores=8; may be repeated")
	fs.StringVar(&c.program, "spark-program", "", "have executors run `FILE`, a build of this demo for their platform")
	fs.DurationVar(&c.startTimeout, "spark-start-timeout", 2*time.Minute, "how long to wait for Spark's first executor")
}

func (c *clustering) apply(j *job) error {
	switch {
	case !j.flags.Changed("spark-master"):
		if len(c.conf) > 0 || len(c.args) > 0 || c.program != "" || j.flags.Changed("spark-start-timeout") {
			return usagef("--spark-conf, --spark-arg, --spark-program and --spark-start-timeout need --spark-master")
		}
		return nil
	case !j.durable:
		return usagef("--spark-master needs --checkpoint-dir: an s3:// URL, or a directory that all hosts share")
	}
	options := []spark.Option{spark.SubmitArgs(c.args...), spark.WorkerProgram(c.program, os.Args[1:]...), spark.StartTimeout(c.startTimeout)}
	for _, setting := range c.conf {
		name, value, ok := strings.Cut(setting, "=")
		if !ok || !strings.HasPrefix(name, "spark.") {
			return usagef("--spark-conf is %q; want NAME=VALUE, such as spark.cores.max=8", name)
		}
		options = append(options, spark.Conf(name, value))
	}
	j.options = append(j.options, spark.WithMaster(c.master, options...))
	return nil
}
