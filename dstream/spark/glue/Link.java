package trackstate;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.Closeable;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.File;
import java.io.IOException;
import java.io.OutputStream;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;

/** A connection to a Go process. Numbers are 32 bits, big-endian; bytes follow their length. */
final class Link implements Closeable {
  private final SocketChannel channel;
  final DataInputStream in;
  final DataOutputStream out;

  Link(Path socket) throws IOException {
    channel = SocketChannel.open(UnixDomainSocketAddress.of(socket));
    in = new DataInputStream(new BufferedInputStream(Channels.newInputStream(channel)));
    // Channels.newOutputStream would wait for a read in progress on another thread.
    OutputStream writer =
        new OutputStream() {
          @Override
          public void write(int b) throws IOException {
            write(new byte[] {(byte) b}, 0, 1);
          }

          @Override
          public void write(byte[] data, int from, int length) throws IOException {
            for (int end = from + length; from < end; ) {
              from += channel.write(ByteBuffer.wrap(data, from, Math.min(end - from, 1 << 17)));
            }
          }
        };
    out = new DataOutputStream(new BufferedOutputStream(writer));
  }

  @Override
  public void close() throws IOException {
    channel.close();
  }

  static byte[] readBytes(DataInputStream in) throws IOException {
    byte[] data = new byte[in.readInt()];
    in.readFully(data);
    return data;
  }

  static String readText(DataInputStream in) throws IOException {
    return new String(readBytes(in), StandardCharsets.UTF_8);
  }

  static void writeBytes(DataOutputStream out, byte[] data) throws IOException {
    out.writeInt(data.length);
    out.write(data);
  }

  /** Deletes the directory of a socket, which has no directories in it. */
  static void deleteDirectory(Path dir) {
    File[] files = dir.toFile().listFiles();
    for (File file : files == null ? new File[0] : files) {
      file.delete();
    }
    dir.toFile().delete();
  }
}
