package trackstate;

import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.spark.SparkEnv;
import scala.Tuple2;
import scala.collection.Iterator;

/** The one Go process of an executor. It ends when its standard input closes, and so with the executor. */
final class Worker {
  private static final int END = -1, FAILED = -2, MAX_SOCKET_PATH = 100, LAST_WORDS = 2000;

  /** A failure whose text is meant for the user. The Go driver finds it between the marks. */
  static final class Failure extends IOException {
    private static final long serialVersionUID = 1;

    Failure(String text) {
      super("<<<" + text + ">>>");
    }
  }

  private static Worker current;

  private final Path socket;
  private final Process process;
  private final Thread relay = new Thread(this::relayOutput, "trackstate worker output");
  private final StringBuffer lastWords = new StringBuffer();

  /** Returns the worker, which it starts if there is none or the last has died. */
  static synchronized Worker of(Program program) throws IOException, InterruptedException {
    if (current == null || !current.process.isAlive()) {
      current = new Worker(program);
    }
    return current;
  }

  static void stop() throws IOException {
    if (current != null) {
      current.process.destroyForcibly().onExit().join();
      Link.deleteDirectory(current.socket.getParent());
    }
  }

  private Worker(Program program) throws IOException, InterruptedException {
    ProcessBuilder command = program.command();
    Path temp = Path.of(System.getProperty("java.io.tmpdir")).toAbsolutePath();
    boolean fits = temp.toString().length() + 40 < MAX_SOCKET_PATH;
    socket = Files.createTempDirectory(fits ? temp : Path.of("/tmp"), "trackstate-").resolve("socket");
    String host = SparkEnv.get().blockManager().blockManagerId().host();
    command.environment().put("TRACKSTATE_WORKER_SOCKET", socket.toString());
    command.environment().put("TRACKSTATE_WORKER_NAME", "executor_" + host + "_" + SparkEnv.get().executorId());
    process = command.start();
    relay.setDaemon(true);
    relay.start();
    try {
      awaitSocket(program.startMillis());
    } catch (IOException | InterruptedException e) {
      process.destroyForcibly();
      throw e;
    }
  }

  private void awaitSocket(int millis) throws IOException, InterruptedException {
    for (long deadline = System.nanoTime() + millis * 1_000_000L; System.nanoTime() < deadline; ) {
      try {
        new Link(socket).close();
        return;
      } catch (IOException notYet) {
        if (process.waitFor(10, TimeUnit.MILLISECONDS)) {
          throw death("before it had started its streaming context");
        }
      }
    }
    throw new Failure("the program did not start its streaming context on an executor within " + millis
        + " ms; there it must not wait for anything first. Its output: " + lastWords);
  }

  /** Copies the program's output to the executor's log, and keeps the start of a crash report. */
  private void relayOutput() {
    byte[] buffer = new byte[8192];
    try (InputStream output = process.getInputStream()) {
      for (int n; (n = output.read(buffer)) >= 0; ) {
        System.err.write(buffer, 0, n);
        lastWords.append(new String(buffer, 0, n, StandardCharsets.UTF_8));
        int crash = Math.max(lastWords.indexOf("panic: "), lastWords.indexOf("fatal error: "));
        int from = crash >= 0 ? crash : Math.max(0, lastWords.length() - LAST_WORDS);
        lastWords.delete(0, from).setLength(Math.min(lastWords.length(), LAST_WORDS));
      }
    } catch (IOException closed) {
      // The process has ended.
    }
    process.onExit().join();
    Link.deleteDirectory(socket.getParent());
  }

  private Failure death(String when) throws InterruptedException {
    relay.join(1000);
    return new Failure("the program ended on an executor with status " + process.exitValue() + " " + when
        + ". Its output: " + lastWords.toString().strip());
  }

  List<Tuple2<Integer, byte[]>> run(byte[] shared, byte[] task, List<Iterator<Tuple2<Integer, byte[]>>> inputs)
      throws IOException, InterruptedException {
    try (Link link = new Link(socket)) {
      Link.writeBytes(link.out, shared);
      Link.writeBytes(link.out, task);
      for (Iterator<Tuple2<Integer, byte[]>> input : inputs) {
        while (input.hasNext()) {
          Link.writeBytes(link.out, input.next()._2());
        }
      }
      link.out.writeInt(END);
      link.out.flush();
      List<Tuple2<Integer, byte[]>> frames = new ArrayList<>();
      for (int to; (to = link.in.readInt()) != END; ) {
        if (to == FAILED) {
          throw new Failure(Link.readText(link.in));
        }
        frames.add(new Tuple2<>(to, Link.readBytes(link.in)));
      }
      return frames;
    } catch (Failure e) {
      throw e;
    } catch (IOException e) {
      // Waiting here keeps the next attempt from finding a worker that is about to die.
      throw process.waitFor(2, TimeUnit.SECONDS) ? death("during a task") : e;
    }
  }
}
