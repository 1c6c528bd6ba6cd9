import java.util.ArrayList;
import java.util.List;

/** Keeps 10 MB more each second. */
public class Hoard {
    public static void main(String[] arguments) throws InterruptedException {
        List<byte[]> kept = new ArrayList<>();

        System.out.println("ready");
        while (true) {
            for (int i = 0; i < 10; i++)
                kept.add(new byte[10000]);
            Thread.sleep(10);
        }
    }
}
