package puku.differential;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.apache.kudu.Schema;
import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.Status;

import puku.compat.LocalCluster;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;

/** The life of one seed's table in both stores. Its steps depend on the seed and on Kudu alone. */
final class Trial {
    private static final int STEPS_PER_ROUND = 30;
    private static final int LARGE_TABLE_EVERY = 4; // Seeds. A large one costs several times more.
    private static final int CREATE_ATTEMPTS = 30;
    private static final int RESERVE_SECONDS = 3600;

    enum Step {
        WRITE(21),
        LOAD(2),
        SWEEP(5),
        STALE_WRITE(2),
        SCAN(40),
        STALE_SCAN(1),
        ALTER(15),
        SOFT_DELETE(1),
        RECALL(1),
        FLUSH(8),
        COMPACT(4);

        private final int weight;

        Step(int weight) {
            this.weight = weight;
        }
    }

    private static final List<Step> DECK = Stream.of(Step.values())
            .flatMap(step -> Collections.nCopies(step.weight, step).stream())
            .toList();

    private interface Call {
        void on(Side side) throws KuduException;
    }

    final long seed;
    private final Dice dice;
    private final Coverage coverage;
    private final LocalCluster pukuCluster;
    private final Side puku;
    private final Side kudu;
    private final Model model;
    private final List<String> log = new ArrayList<>();
    private final List<List<Object>> usedKeys = new ArrayList<>();
    private String name;
    private boolean altered;
    private boolean softDeleted;
    private boolean everSoftDeleted;

    Trial(long seed, LocalCluster pukuCluster, LocalCluster kuduCluster, Coverage coverage) {
        this.seed = seed;
        this.dice = new Dice(seed);
        this.coverage = coverage;
        this.pukuCluster = pukuCluster;
        // Clients of its own: a refused alter empties a client's caches under other threads' feet.
        this.puku = new Side(pukuCluster.newClient(), 3);
        this.kudu = new Side(kuduCluster.newClient(), 1);
        this.model = new Model(kudu);
        this.name = "seed_" + seed + "_a";
    }

    void create() throws Exception {
        for (int attempt = 1; ; attempt++) {
            Blueprint blueprint = new Blueprint(dice);
            log.add("CREATE" + blueprint);
            if (onBoth("creates", side -> side.create(name, blueprint))) {
                blueprint.features.forEach(feature -> coverage.count("tables with", feature));
                reopen();
                return;
            }
            assertTrue(attempt < CREATE_ATTEMPTS, "no table could be created");
        }
    }

    void round() throws Exception {
        for (int i = 0; i < STEPS_PER_ROUND; i++) {
            Step step = softDeleted && dice.percent(25) ? Step.RECALL : dice.pick(DECK);
            boolean staysSmall = step == Step.LOAD && seed % LARGE_TABLE_EVERY != 0;
            take(model.now() < 2 || staysSmall ? Step.WRITE : step);
        }
    }

    void afterRestart() throws Exception {
        log.add("RESTART");
        compareRows(kudu.version());
        compareDefinitions();
    }

    void drop() throws Exception {
        log.add("DROP");
        onBoth("drops", side -> side.client.deleteTable(name, 0));
    }

    void close() throws KuduException {
        puku.client.close();
        kudu.client.close();
    }

    String steps() {
        return String.join("\n", log);
    }

    private void take(Step step) throws Exception {
        Schema schema = kudu.table().getSchema();
        int version = kudu.version();
        switch (step) {
            case WRITE -> write(step, version, Batch.mixed(dice, schema, usedKeys));
            case LOAD -> write(step, version, Batch.load(dice, schema));
            case SWEEP -> {
                if (model.rows().isEmpty()) {
                    return;
                }
                write(step, version, Batch.sweep(dice, schema, model.rows()));
            }
            case STALE_WRITE -> {
                int stale = dice.between(Math.max(0, version - 3), version);
                if (KuduFault.failsRowsBesideAMisroutedOne(kudu.table(stale), kudu.table())) {
                    stale = version;
                }
                write(step, stale, Batch.mixed(dice, kudu.table(stale).getSchema(), usedKeys));
            }
            case SCAN -> {
                for (int i = 0; i < 3; i++) {
                    scan(new Scan(dice, schema, model.now(), model.rows()));
                }
            }
            case STALE_SCAN -> staleScan(dice.between(Math.max(0, version - 3), version));
            case ALTER -> alter(new Alter(dice, kudu.table(), kudu.tablets(), otherName()));
            case SOFT_DELETE -> softDelete();
            case RECALL -> recall(dice.percent(50) ? "" : otherName());
            case FLUSH -> {
                log.add("FLUSH");
                pukuCluster.flush(name);
            }
            case COMPACT -> {
                log.add("COMPACT");
                pukuCluster.compact(name);
            }
        }
        coverage.count("steps", step);
    }

    private void write(Step step, int version, Batch batch) throws Exception {
        log.add(step + " to moment " + (model.now() + 1) + " by version " + version + ": " + batch);
        Side.Written expected = kudu.write(version, batch);
        Side.Written actual = puku.write(version, batch);
        Answers.assertSame(
                expected.outcomes(),
                actual.outcomes(),
                i -> "row " + i + ", " + batch.writes.get(i));
        assertEquals(expected.counts(), actual.counts(), "the counts of writes");
        for (int i = 0; i < batch.writes.size(); i++) {
            coverage.count("row outcomes", expected.outcomes().get(i));
            if (expected.outcomes().get(i).equals(Side.OK)) {
                coverage.count("accepted writes", batch.writes.get(i).kind());
            }
        }
        model.afterWrite(compareRows(kudu.version()));
        markMoment();
        dice.some(model.rows(), 10).forEach(row -> usedKeys.add(model.key(row)));
    }

    private void scan(Scan scan) throws Exception {
        log.add("SCAN " + scan);
        if (!kudu.canPlan(scan)) {
            coverage.count("faults of Kudu's", KuduFault.CLIENT_CANNOT_PLAN_SCAN);
            return;
        }
        List<List<Object>> matching = model.answer(scan);
        Optional<KuduFault> fault = KuduFault.inScan(scan, model, altered);
        if (fault.isEmpty()) {
            Answers.assertAnswers("Kudu", scan, matching, kuduAnswer(scan));
        }
        Answers.assertAnswers("Puku", scan, matching, puku.scan(scan));
        coverage.count("scans judged by", fault.isEmpty() ? "Kudu and the model" : "the model");
        fault.ifPresent(each -> coverage.count("faults of Kudu's", each));
        if (!matching.isEmpty()) {
            countFruitful(scan, matching);
        }
    }

    /** Less the rows of a diff scan that were written but not changed. */
    private List<List<Object>> kuduAnswer(Scan scan) throws Exception {
        List<List<Object>> rows = kudu.scan(scan);
        if (scan.has(Scan.Feature.DIFF)) {
            rows.removeIf(
                    row -> !Answers.isDeleted(row) && !model.changed(row, scan.since, scan.moment));
        }
        return rows;
    }

    private void countFruitful(Scan scan, List<List<Object>> rows) {
        Stream.concat(scan.features.stream(), Stream.of(scan.mode, scan.format))
                .forEach(feature -> coverage.count("scans that found rows", feature));
        for (Filter filter : scan.filters) {
            coverage.count("filters that found rows", filter.kind());
            coverage.count("filters that found rows", filter.column().getType().name());
        }
        if (scan.has(Scan.Feature.DIFF)) {
            rows.stream()
                    .map(row -> Answers.isDeleted(row) ? "deleted rows" : "live rows")
                    .distinct()
                    .forEach(kind -> coverage.count("diff scans that found", kind));
        }
    }

    /** By a client that has not heard of the latest alters. */
    private void staleScan(int version) throws Exception {
        log.add("STALE_SCAN by version " + version);
        if (onBoth("stale scans", side -> side.rows(version))) {
            compareRows(version);
        }
    }

    private void alter(Alter alter) throws Exception {
        if (!softDeleted && KuduFault.losesReinsertedRows(kudu.table().getSchema(), alter.kinds)) {
            coverage.count("faults of Kudu's", KuduFault.LOSES_REINSERTED_ROWS);
            if (!kudu.flushSafely()) {
                return;
            }
            altered = true;
        }
        log.add("ALTER to moment " + (model.now() + 1) + ": " + alter);
        if (onBoth("alters", side -> side.client.alterTable(name, alter.options))) {
            alter.kinds.forEach(kind -> coverage.count("accepted alters", kind));
            altered = true;
            name = alter.name();
        }
        reopen(); // One that was refused must have left no trace.
    }

    private void softDelete() throws Exception {
        log.add("SOFT_DELETE");
        softDeleted |=
                onBoth("soft deletes", side -> side.client.deleteTable(name, RESERVE_SECONDS));
        everSoftDeleted |= softDeleted;
        altered |= softDeleted;
        reopen();
    }

    /** An empty name keeps the one that the table has. */
    private void recall(String newName) throws Exception {
        log.add("RECALL as '" + newName + "'");
        if (onBoth(
                "recalls",
                side -> side.client.recallDeletedTable(side.table().getTableId(), newName))) {
            softDeleted = false;
            name = newName.isEmpty() ? name : newName;
        }
        reopen();
    }

    private String otherName() {
        return "seed_" + seed + (name.endsWith("a") ? "_b" : "_a");
    }

    private void reopen() throws Exception {
        kudu.open(name);
        puku.open(name);
        compareDefinitions();
        model.afterAlter(compareRows(kudu.version()));
        markMoment();
    }

    private void markMoment() {
        kudu.mark();
        puku.mark();
    }

    private void compareDefinitions() throws Exception {
        Set<String> ignored = everSoftDeleted ? Set.of(KuduFault.COMPACTION_SETTING) : Set.of();
        Answers.assertSame(
                kudu.definition(ignored), puku.definition(ignored), i -> "the definitions differ");
    }

    private List<List<Object>> compareRows(int version) throws KuduException {
        List<List<Object>> rows = kudu.rows(version);
        Answers.assertSame(rows, puku.rows(version), i -> "the tables differ in row " + i);
        return rows;
    }

    /** Both must accept it, or both refuse it with one status. Returns whether they accepted. */
    private boolean onBoth(String group, Call call) throws KuduException {
        Status expected = statusOf(call, kudu);
        log.add("    " + Values.show(expected));
        Optional<KuduFault> fault = KuduFault.inRefusal(expected);
        if (fault.isPresent()) {
            coverage.count("faults of Kudu's", fault.get());
            return false;
        }
        Status actual = statusOf(call, puku);
        assertEquals(
                KuduFault.intendedCode(expected),
                Side.code(actual),
                "Kudu: " + expected + "\nPuku: " + actual + "\n");
        coverage.count(group, Side.code(expected));
        return expected.ok();
    }

    private static Status statusOf(Call call, Side side) throws KuduException {
        try {
            call.on(side);
            return Status.OK();
        } catch (KuduException refusal) {
            if (refusal.getStatus().isTimedOut()) {
                throw refusal;
            }
            return refusal.getStatus();
        }
    }
}
