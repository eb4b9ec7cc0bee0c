// A loop that is compiled while it runs, and so has no way out.
public class Endless {
    static long turns;

    // It stays out of the loop's code, which would otherwise be compiled anew at the first report.
    static void report() {
        if (++turns == 2_000_000) System.out.println("ready");
    }

    public static void main(String[] arguments) {
        for (long value = 1; value != 0 && turns < 1_000_000_000; ) {
            for (int i = 0; i < 100; i++) value = value * 31 + (value >>> 7);
            report();
        }
    }
}
