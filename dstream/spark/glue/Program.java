package trackstate;

import java.io.DataInputStream;
import java.io.File;
import java.io.IOException;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import org.apache.spark.SparkFiles;

/** The Go program that executors run. Its path is the one on the driver's host. */
record Program(String path, String platform, String directory, int startMillis, List<String> args)
    implements Serializable {

  static Program read(DataInputStream in) throws IOException {
    Program p =
        new Program(Link.readText(in), Link.readText(in), Link.readText(in), in.readInt(), new ArrayList<>());
    for (int n = in.readInt(); n > 0; n--) {
      p.args.add(Link.readText(in));
    }
    return p;
  }

  /** Returns how to start the program on this executor. */
  ProcessBuilder command() throws IOException {
    String here = platformHere();
    if (!here.equals(platform)) {
      throw new Worker.Failure(
          "the program is built for " + platform + ", but an executor runs on " + here
              + "; build one for that with GOOS and GOARCH, and name it as the worker program");
    }
    File file = new File(SparkFiles.get(new File(path).getName()));
    file.setExecutable(true);
    ProcessBuilder builder = new ProcessBuilder(file.getAbsolutePath()).redirectErrorStream(true);
    builder.command().addAll(args);
    // Relative paths mean what they mean on the driver, if this host has its directory.
    return new File(directory).isDirectory() ? builder.directory(new File(directory)) : builder;
  }

  private static String platformHere() {
    String os = System.getProperty("os.name").toLowerCase(Locale.ROOT).split(" ")[0];
    String arch = System.getProperty("os.arch");
    return (os.equals("mac") ? "darwin" : os) + "/"
        + switch (arch) {
          case "x86_64" -> "amd64";
          case "aarch64" -> "arm64";
          default -> arch;
        };
  }
}
