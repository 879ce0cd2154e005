/**
 * The differential test: the same seeded steps through Kudu's Java client against Puku and against
 * real Kudu. Only Puku is flushed, compacted and killed on the way.
 *
 * <p>{@link puku.differential.Trial} is the story of one seed and its table. Blueprint, Batch,
 * Alter and Scan draw its steps, and Side carries them out on one store.
 *
 * <p>Whatever a create, a write or an alter answers must be equal on both sides, and so must the
 * table's definition and rows after it. A scan has a third party, Model, which works the answer out
 * from Kudu's plain copy of the rows. Puku must always give that answer. So must Kudu, which keeps
 * the model honest, except in the cases that KuduFault names.
 */
package puku.differential;
