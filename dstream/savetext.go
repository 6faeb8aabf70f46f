package dstream

import "fmt"

// SaveAsTextFiles writes each batch that has records to a file in dir, exactly
// once, with a line for each record as fmt.Print shows it. The files have the
// given extension, such as ".txt"; see [LinesDir].
//
// Spark equivalent: DStream.saveAsTextFiles, which makes a directory per batch.
func (d *DStream[T]) SaveAsTextFiles(dir, extension string) Output {
	store := newDirSink(dir, extension)
	encode := func(dst []byte, record T) ([]byte, error) { return fmt.Append(dst, record), nil }
	if d.vertex.ssc.isOnCluster() {
		return connectParts(d, store, encode)
	}
	return connect(d, store.Kind(), store, writeLines(store, encode))
}
