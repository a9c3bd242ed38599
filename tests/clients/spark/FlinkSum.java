import org.apache.flink.api.java.ExecutionEnvironment;

/** Has the Flink cluster at a port of this machine produce the numbers up to 1,000. */
public final class FlinkSum {
    private FlinkSum() {}

    public static void main(String[] arguments) throws Exception {
        var flink = ExecutionEnvironment.createRemoteEnvironment("127.0.0.1", Integer.parseInt(arguments[0]));
        var numbers = flink.generateSequence(1, 1000).rebalance().collect();
        System.out.println("sum " + numbers.stream().mapToLong(Long::longValue).sum());
    }
}
