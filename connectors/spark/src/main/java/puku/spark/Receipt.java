package puku.spark;

import org.apache.spark.sql.connector.write.WriterCommitMessage;

/** What a task that has written all its rows leaves for the commit to do. */
final class Receipt implements WriterCommitMessage {
    private static final long serialVersionUID = 1;

    /** The keys that the task answers for, so that the commit need not look at them. Or null. */
    final KeyRange covered;

    Receipt(KeyRange covered) {
        this.covered = covered;
    }
}
