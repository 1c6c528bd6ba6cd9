import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** A pool that gets a little work, and then waits for more. With an argument, two threads fight over a monitor. */
public class Pool {
    private static synchronized void rest(long millis) {
        try {
            Thread.sleep(millis);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        ExecutorService pool = Executors.newFixedThreadPool(4);
        for (int i = 0; i < 8; i++) {
            pool.execute(() -> rest(arguments.length * 400));
            Thread.sleep(200);
        }
        Runtime.getRuntime().halt(0);
    }
}
