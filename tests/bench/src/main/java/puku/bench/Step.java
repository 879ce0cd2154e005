package puku.bench;

/** One thing that the driver can ask of the client. */
interface Step {
    /** Gives its answer, on one line. The count is of rows or operations, where it takes one. */
    String take(int count) throws Exception;
}
