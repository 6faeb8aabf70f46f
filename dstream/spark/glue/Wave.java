package trackstate;

import java.io.IOException;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.Dependency;
import org.apache.spark.Partition;
import org.apache.spark.RangeDependency;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.rdd.RDD;
import scala.Tuple2;
import scala.collection.Iterator;
import scala.collection.immutable.Seq;
import scala.jdk.javaapi.CollectionConverters;
import scala.reflect.ClassTag;

/** Tasks that can run side by side. Its records are frames, each with the task that it is for. */
final class Wave extends RDD<Tuple2<Integer, byte[]>> {
  private static final long serialVersionUID = 1;

  record Task(String prefer, byte[] data) implements Serializable {}

  /** A task, with its partition of the shuffle of each earlier wave. */
  private static final class Part implements Partition {
    private static final long serialVersionUID = 1;
    int index;
    Task task;
    Partition[] inputs;

    @Override
    public int index() {
      return index;
    }
  }

  private final Program program;
  private final byte[] shared;
  private final ArrayList<RDD<Tuple2<Integer, byte[]>>> shuffles;
  private final transient Part[] parts;

  Wave(SparkContext spark, Program program, byte[] shared, List<Task> tasks, int first,
      List<RDD<Tuple2<Integer, byte[]>>> shuffles) {
    super(spark, dependencies(shuffles, first, tasks.size()), tag(Tuple2.class));
    this.program = program;
    this.shared = shared;
    this.shuffles = new ArrayList<>(shuffles);
    parts = new Part[tasks.size()];
    for (int i = 0; i < parts.length; i++) {
      int number = first + i;
      parts[i] = new Part();
      parts[i].index = i;
      parts[i].task = tasks.get(i);
      parts[i].inputs = shuffles.stream().map(s -> s.partitions()[number]).toArray(Partition[]::new);
    }
  }

  private static Seq<Dependency<?>> dependencies(List<RDD<Tuple2<Integer, byte[]>>> shuffles, int first, int tasks) {
    List<Dependency<?>> all = new ArrayList<>();
    shuffles.forEach(shuffle -> all.add(new RangeDependency<>(shuffle, first, 0, tasks)));
    return CollectionConverters.asScala(all).toList();
  }

  private static <T> ClassTag<T> tag(Class<?> type) {
    return ClassTag.apply(type);
  }

  JavaPairRDD<Integer, byte[]> pairs() {
    return new JavaPairRDD<>(this, tag(Integer.class), tag(byte[].class));
  }

  @Override
  public Partition[] getPartitions() {
    return parts;
  }

  @Override
  public Seq<String> getPreferredLocations(Partition partition) {
    String prefer = ((Part) partition).task.prefer;
    return CollectionConverters.asScala(prefer.isEmpty() ? List.<String>of() : List.of(prefer)).toList();
  }

  @Override
  public Iterator<Tuple2<Integer, byte[]>> compute(Partition partition, TaskContext context) {
    Part part = (Part) partition;
    List<Iterator<Tuple2<Integer, byte[]>>> inputs = new ArrayList<>();
    for (int i = 0; i < part.inputs.length; i++) {
      inputs.add(shuffles.get(i).iterator(part.inputs[i], context));
    }
    try {
      return CollectionConverters.asScala(Worker.of(program).run(shared, part.task.data, inputs).iterator());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    } catch (InterruptedException e) {
      throw new IllegalStateException(e);
    }
  }
}
