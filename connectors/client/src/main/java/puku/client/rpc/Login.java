package puku.client.rpc;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import org.apache.kudu.shaded.com.google.protobuf.ByteString;
import org.apache.kudu.shaded.com.google.protobuf.InvalidProtocolBufferException;

import puku.client.Credentials;
import puku.client.PukuException;
import puku.client.PukuException.Code;
import puku.wire.Token.ExportedCredentials;
import puku.wire.Token.SignedToken;
import puku.wire.Token.TokenData;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.time.Instant;
import java.util.List;

import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSocketFactory;
import javax.net.ssl.TrustManagerFactory;

/**
 * Whom a client trusts, and what it shows: its JWT until a server refuses that one, and then the
 * authentication token that it earned or was given. Threads: any.
 */
public final class Login {
    private static final int MAX_CA_BYTES = 4 << 20;
    private static final int MAX_JWT_BYTES = 32 << 10;

    /** What one connection shows. It is empty if the client has nothing. */
    static final class Secret {
        final boolean isJwt;
        final ByteString bytes;

        private Secret(boolean isJwt, ByteString bytes) {
            this.isJwt = isJwt;
            this.bytes = bytes;
        }
    }

    private final String tokenFile;
    private final boolean signsIn;
    private SSLSocketFactory sockets;
    private ByteString jwt = ByteString.EMPTY;
    private ByteString refused = ByteString.EMPTY;
    private ExportedCredentials earned = ExportedCredentials.getDefaultInstance();

    public Login(Credentials credentials) {
        String ca = credentials.ca == null ? variable("PUKU_CA") : credentials.ca;
        String text = credentials.tokenFile == null ? variable("PUKU_TOKEN") : "";
        tokenFile =
                credentials.tokenFile == null ? variable("PUKU_TOKEN_FILE") : credentials.tokenFile;
        if (!text.isEmpty() && !tokenFile.isEmpty()) {
            throw new PukuException(
                    Code.INVALID, "set PUKU_TOKEN or PUKU_TOKEN_FILE, but not both");
        }
        try {
            jwt = tokenFile.isEmpty() ? ByteString.copyFromUtf8(text.strip()) : readJwt();
        } catch (IOException e) {
            throw new PukuException(Code.INVALID, "could not read the token: " + e, e);
        }
        signsIn = !ca.isEmpty() || !jwt.isEmpty();
        try {
            if (!ca.isEmpty()) {
                sockets = trusting(List.of(ByteString.copyFrom(read(ca, MAX_CA_BYTES))));
            } else if (signsIn) {
                sockets = SSLContext.getDefault().getSocketFactory();
            }
        } catch (IOException | GeneralSecurityException e) {
            throw new PukuException(Code.INVALID, "could not read the CA " + ca + ": " + e, e);
        }
    }

    /** From another's {@link #export}. */
    public Login(byte[] delegation) {
        tokenFile = "";
        signsIn = false;
        adopt(delegation);
    }

    /** Whether it can ask a master for a token of its own. */
    public boolean signsIn() {
        return signsIn;
    }

    public boolean isSecure() {
        return sockets() != null;
    }

    /** As the file has it now. One that is being replaced may be missing, and the last stays. */
    public synchronized ByteString jwt() {
        try {
            jwt = tokenFile.isEmpty() ? jwt : readJwt();
            return jwt;
        } catch (IOException e) {
            return jwt;
        }
    }

    public synchronized void take(ByteString token, List<ByteString> authorities) {
        earned = ExportedCredentials.newBuilder()
                .setToken(token)
                .addAllAuthorities(authorities)
                .build();
    }

    /** Of the token. */
    public synchronized Instant expiry() {
        return expiry(earned);
    }

    /** The token and the CAs, as kudu-client imports them. Never the JWT. */
    public synchronized byte[] export() {
        return earned.toByteArray();
    }

    /** Takes another's export, unless what it has is better. Says whether it did. */
    public synchronized boolean adopt(byte[] delegation) {
        try {
            ExportedCredentials given = ExportedCredentials.parseFrom(delegation);
            boolean hasBetter = earned.hasToken()
                    && !earned.getToken().equals(refused)
                    && expiry(given).isBefore(expiry());
            if (hasBetter || (sockets != null && given.equals(earned))) {
                return false;
            }
            sockets = trusting(given.getAuthoritiesList());
            earned = given;
            return true;
        } catch (IOException | GeneralSecurityException e) {
            throw new PukuException(Code.INVALID, "those are not a client's credentials", e);
        }
    }

    /** Null for a client without TLS. */
    synchronized SSLSocketFactory sockets() {
        return sockets;
    }

    synchronized Secret secret() {
        ByteString current = jwt();
        return earned.hasToken() && (!signsIn || (!current.isEmpty() && current.equals(refused)))
                ? new Secret(false, earned.getToken())
                : new Secret(true, current);
    }

    /** Says whether there is another to try. The last is the JWT, whose refusal says the most. */
    synchronized boolean isRefused(Secret secret) {
        refused = secret.bytes;
        if (signsIn && secret.bytes.equals(earned.getToken())) {
            earned = earned.toBuilder().clearToken().build();
        }
        return !secret().bytes.equals(secret.bytes);
    }

    private ByteString readJwt() throws IOException {
        String text = new String(read(tokenFile, MAX_JWT_BYTES), ISO_8859_1).strip();
        if (text.isEmpty()) {
            throw new IOException(tokenFile + " is empty");
        }
        return ByteString.copyFrom(text, ISO_8859_1);
    }

    private static byte[] read(String path, int limit) throws IOException {
        try (InputStream in = Files.newInputStream(Path.of(path))) {
            byte[] bytes = in.readNBytes(limit + 1);
            if (bytes.length > limit) {
                throw new IOException(path + " is longer than " + limit + " bytes");
            }
            return bytes;
        }
    }

    private static String variable(String name) {
        return System.getenv().getOrDefault(name, "");
    }

    private static Instant expiry(ExportedCredentials credentials) {
        try {
            ByteString data = SignedToken.parseFrom(credentials.getToken()).getData();
            return Instant.ofEpochSecond(TokenData.parseFrom(data).getExpiresS());
        } catch (InvalidProtocolBufferException e) {
            return Instant.EPOCH;
        }
    }

    /** Each of the texts has certificates in PEM or DER. */
    private static SSLSocketFactory trusting(List<ByteString> texts)
            throws IOException, GeneralSecurityException {
        KeyStore store = KeyStore.getInstance(KeyStore.getDefaultType());
        store.load(null, null);
        for (ByteString text : texts) {
            for (Certificate each : CertificateFactory.getInstance("X.509")
                    .generateCertificates(new ByteArrayInputStream(text.toByteArray()))) {
                store.setCertificateEntry("ca" + store.size(), each);
            }
        }
        if (store.size() == 0) {
            throw new CertificateException("there is no certificate");
        }
        TrustManagerFactory trust =
                TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        trust.init(store);
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(null, trust.getTrustManagers(), null);
        return context.getSocketFactory();
    }
}
