package puku.client;

import java.io.Serializable;

/**
 * Where a client of a secure cluster finds its CA and its JWT. This holds paths and no secret, so it
 * may be printed, and sent to other processes, which read their own files.
 *
 * <p>What is null comes from that process's PUKU_CA, and PUKU_TOKEN or PUKU_TOKEN_FILE. The empty
 * path is none. With a CA or a JWT, the client insists on TLS and verifies each server.
 */
public final class Credentials implements Serializable {
    public static final Credentials OF_ENVIRONMENT = new Credentials(null, null);

    private static final long serialVersionUID = 1;

    /** Certificates in PEM. Without them, those of the JVM are trusted. */
    public final String ca;

    /** It is read again and again, so it can be renewed while the client runs. */
    public final String tokenFile;

    public Credentials(String ca, String tokenFile) {
        this.ca = ca;
        this.tokenFile = tokenFile;
    }
}
