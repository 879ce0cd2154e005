package puku.cdc.runner;

import org.apache.flink.cdc.cli.parser.YamlPipelineDefinitionParser;
import org.apache.flink.cdc.composer.flink.FlinkPipelineComposer;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

import java.nio.file.Path;

/** RunPipeline FILE [KEY=VALUE]... runs a pipeline in this process, with those settings of Flink. */
@SuppressWarnings("try") // About the close that it inherits.
public final class RunPipeline extends StreamExecutionEnvironment {
    private RunPipeline() {}

    public static void main(String[] arguments) throws Exception {
        Thread.currentThread().setUncaughtExceptionHandler((thread, failure) -> {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1); // The source's threads may outlive their job.
        });
        Configuration flink = new Configuration();
        for (int i = 1; i < arguments.length; i++) {
            String[] setting = arguments[i].split("=", 2);
            flink.setString(setting[0], setting[1]);
        }
        StreamExecutionEnvironment local = createLocalEnvironment(flink);
        initializeContextEnvironment(ignored -> local); // The only way to hand it to the composer.
        FlinkPipelineComposer.ofMiniCluster()
                .compose(new YamlPipelineDefinitionParser()
                        .parse(
                                Path.of(arguments[0]),
                                new org.apache.flink.cdc.common.configuration.Configuration()))
                .execute();
    }
}
