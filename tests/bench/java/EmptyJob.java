import java.util.List;
import org.apache.spark.HashPartitioner;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/** Runs jobs of two stages and no records, and prints the milliseconds that each took. */
public final class EmptyJob {
  /** Arguments: the number of jobs, of tasks in the first stage, and in the second. */
  public static void main(String[] args) {
    SparkConf conf = new SparkConf().set("spark.ui.enabled", "false").set("spark.log.level", "WARN");
    try (JavaSparkContext spark = new JavaSparkContext(conf)) {
      for (int jobs = Integer.parseInt(args[0]); jobs > 0; jobs--) {
        long start = System.nanoTime();
        spark.parallelizePairs(List.<Tuple2<Integer, Integer>>of(), Integer.parseInt(args[1]))
            .partitionBy(new HashPartitioner(Integer.parseInt(args[2])))
            .count();
        System.out.println((System.nanoTime() - start) / 1e6);
      }
    }
  }
}
