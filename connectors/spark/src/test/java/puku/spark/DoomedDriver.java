package puku.spark;

import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.sql.types.DataTypes;

import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** A process that runs one statement, a task at a time. Its function stall(true) never returns. */
final class DoomedDriver {
    static final String STALLED = "stalled";

    private DoomedDriver() {}

    static Process start(String masters, String statement) throws IOException {
        List<String> command = new ArrayList<>();
        command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
        command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
        command.add("-cp");
        command.add(System.getProperty("java.class.path") + ":" + System.getProperty("packaged"));
        command.addAll(List.of(DoomedDriver.class.getName(), masters, statement));
        return new ProcessBuilder(command).redirectError(Redirect.INHERIT).start();
    }

    public static void main(String[] arguments) {
        SparkSession spark = Engine.builder(arguments[0]).master("local[1]").getOrCreate();
        UDF1<Boolean, Long> stall = isDue -> {
            if (isDue) {
                System.out.println(STALLED);
                System.in.readAllBytes(); // Only if the test itself has died.
                Runtime.getRuntime().halt(1);
            }
            return 0L;
        };
        spark.udf().register("stall", stall, DataTypes.LongType);
        spark.sql(arguments[1]);
        spark.stop();
    }
}
