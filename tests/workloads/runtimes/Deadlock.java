// Two threads enter two monitors in opposite orders, while the first spins for a second of CPU time.
import java.lang.management.ManagementFactory;
import java.util.concurrent.Phaser;

public class Deadlock {
    static final Object[] locks = {new Object(), new Object()};
    static final Phaser bothHold = new Phaser(2);
    static volatile long sink;

    static void takeBoth(int own) {
        synchronized (locks[own]) {
            bothHold.arriveAndAwaitAdvance();
            synchronized (locks[1 - own]) {
                sink++;
            }
        }
    }

    static void spin() {
        for (int i = 0; i < 100000; i++)
            sink += i;
    }

    public static void main(String[] arguments) {
        new Thread(() -> takeBoth(0)).start();
        new Thread(() -> takeBoth(1)).start();
        while (ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < 1000000000L)
            spin();
        System.exit(0);
    }
}
