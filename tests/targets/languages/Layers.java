// Compiled methods above and below one that the test keeps interpreted.
public class Layers {
    static long leaf(long value, int rounds) {
        for (int i = 0; i < rounds; i++) value = value * 31 + (value >>> 7);
        return value;
    }

    static long inner(long value, int rounds) {
        return leaf(value, rounds) + 1;
    }

    // Its arguments and locals push its frame away from its compiled caller's.
    static long interpreted(long a, long b, long c, int rounds) {
        long sum = a + b;
        for (int i = 0; i < rounds / 16; i++) sum = sum * 31 + c;
        return inner(sum, rounds) + 1;
    }

    static long middle(long value, int rounds) {
        return interpreted(value, 2, 3, rounds) + 1;
    }

    static long outer(long value, int rounds) {
        return middle(value, rounds) + 1;
    }

    public static void main(String[] arguments) {
        long value = 1;
        for (int i = 0; i < 100_000; i++) value = outer(value, 100);
        System.out.println("ready");
        for (long end = System.currentTimeMillis() + 120_000; System.currentTimeMillis() < end; ) {
            value = outer(value, 100_000);
        }
    }
}
