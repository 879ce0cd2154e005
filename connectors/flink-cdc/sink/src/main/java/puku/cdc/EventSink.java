package puku.cdc;

import org.apache.flink.api.common.TaskInfo;
import org.apache.flink.api.common.operators.ProcessingTimeService;
import org.apache.flink.api.connector.sink2.StatefulSinkWriter;
import org.apache.flink.api.connector.sink2.SupportsWriterState;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.cdc.common.event.Event;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.streaming.api.connector.sink2.WithPreWriteTopology;
import org.apache.flink.streaming.api.datastream.DataStream;

import java.io.IOException;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Runs an {@link EventWriter} in each subtask, flushes it in time, and checkpoints its positions.
 * It uses only what Flink 1.19 and 2.2 have in common, so that one jar serves both.
 */
final class EventSink
        implements WithPreWriteTopology<Event>, SupportsWriterState<Event, Map<String, Integer>> {
    private static final long serialVersionUID = 1;

    private final Options options;

    EventSink(Options options) {
        this.options = options;
    }

    @Override
    public DataStream<Event> addPreWriteTopology(DataStream<Event> events) {
        return WholeRestart.after(events);
    }

    @Override
    public StatefulSinkWriter<Event, Map<String, Integer>> createWriter(WriterInitContext context) {
        return restoreWriter(context, List.of());
    }

    @Override
    public StatefulSinkWriter<Event, Map<String, Integer>> restoreWriter(
            WriterInitContext context, Collection<Map<String, Integer>> copies) {
        return new Subtask(options, context, copies.stream().findAny().orElse(null));
    }

    @Override
    public SimpleVersionedSerializer<Map<String, Integer>> getWriterStateSerializer() {
        return new PositionsFormat();
    }

    private static final class Subtask implements StatefulSinkWriter<Event, Map<String, Integer>> {
        private final EventWriter writer;
        private final ProcessingTimeService clock;
        private final long flushIntervalMs;
        private final int copies;
        private boolean isFlushDue;

        Subtask(Options options, WriterInitContext context, Map<String, Integer> restored) {
            TaskInfo task = context.getTaskInfo();
            writer = new EventWriter(options, task.getNumberOfParallelSubtasks(), restored);
            clock = context.getProcessingTimeService();
            flushIntervalMs = options.flushInterval.toMillis();
            copies = task.getMaxNumberOfParallelSubtasks() / task.getNumberOfParallelSubtasks() + 1;
        }

        @Override
        @SuppressWarnings("FutureReturnValueIgnored") // Flink fails the task if a timer throws.
        public void write(Event event, Context context) {
            writer.write(event);
            if (!isFlushDue) {
                isFlushDue = true;
                clock.registerTimer(clock.getCurrentProcessingTime() + flushIntervalMs, time -> {
                    isFlushDue = false;
                    writer.flush();
                });
            }
        }

        /** Before each checkpoint and each schema change. */
        @Override
        public void flush(boolean isLast) {
            writer.flush();
        }

        /** Flink deals the copies out, and there is one for each subtask of any later parallelism. */
        @Override
        public List<Map<String, Integer>> snapshotState(long checkpoint) {
            return Collections.nCopies(copies, writer.positions());
        }

        @Override
        public void close() {
            writer.close();
        }
    }

    /** A count, then each table's name and position. */
    private static final class PositionsFormat
            implements SimpleVersionedSerializer<Map<String, Integer>> {
        @Override
        public int getVersion() {
            return 1;
        }

        @Override
        public byte[] serialize(Map<String, Integer> positions) throws IOException {
            DataOutputSerializer out = new DataOutputSerializer(Integer.BYTES);
            out.writeInt(positions.size());
            for (Map.Entry<String, Integer> position : positions.entrySet()) {
                out.writeUTF(position.getKey());
                out.writeInt(position.getValue());
            }
            return out.getCopyOfBuffer();
        }

        @Override
        public Map<String, Integer> deserialize(int version, byte[] bytes) throws IOException {
            if (version != getVersion()) {
                throw new IOException("the Puku sink's state has the unknown format " + version);
            }
            DataInputDeserializer in = new DataInputDeserializer(bytes);
            Map<String, Integer> positions = new HashMap<>();
            for (int left = in.readInt(); left > 0; left--) {
                positions.put(in.readUTF(), in.readInt());
            }
            return positions;
        }
    }
}
