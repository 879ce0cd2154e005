package puku.client.rpc;

import org.apache.kudu.shaded.com.google.protobuf.ByteString;

import puku.client.PukuException;
import puku.client.PukuException.Code;
import puku.wire.Envelope.Empty;
import puku.wire.Envelope.Negotiation;
import puku.wire.Envelope.Negotiation.Authentication;
import puku.wire.Envelope.Negotiation.Feature;
import puku.wire.Envelope.Negotiation.Step;
import puku.wire.Envelope.RequestHeader;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.Socket;
import java.security.cert.CertificateException;

import javax.net.ssl.SSLException;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSocket;

/**
 * A socket that negotiates, as rpc/negotiation.h says. The JDK's TLS is laid over it, and sees its
 * streams: until the handshake is over, those carry the records inside negotiation's steps.
 *
 * <p>Threads: one negotiates. Then one may receive while another sends, and any may close it.
 */
final class Line extends Socket {
    private static final byte[] PREAMBLE = {'h', 'r', 'p', 'c', 9, 0, 0};
    private static final int NEGOTIATION_ID = -33;
    private static final int CONTEXT_ID = -3;
    private static final int MAX_STEP_BYTES = 64 << 10;
    private static final int MAX_FRAME_BYTES = 256 << 20;
    private static final Empty EMPTY = Empty.getDefaultInstance();

    private InputStream in;
    private OutputStream out;
    private InputStream tunnelIn;
    private OutputStream tunnelOut;

    Frame receive() throws IOException {
        return Frame.read(in, MAX_FRAME_BYTES);
    }

    void send(byte[] frame) throws IOException {
        out.write(frame);
    }

    /** Reads from source, which stands for this socket's bytes. A refusal is a PukuException. */
    void negotiate(InputStream source, String host, Login login) throws IOException {
        in = source;
        out = super.getOutputStream();
        Login.Secret secret = login.secret();
        out.write(PREAMBLE);
        Negotiation offer = exchange(offer(login.isSecure(), secret));
        if (login.isSecure()) {
            if (!offer.getFeaturesList().contains(Feature.TLS)) {
                throw new PukuException(
                        Code.UNAUTHENTICATED,
                        "it offers no TLS, on which a client that has a CA or a token insists");
            }
            startTls(host, login);
        }
        if (offer.getAuthenticationsList().stream().allMatch(Authentication::hasSasl)) {
            exchange(step(Step.SASL_INITIATE)
                    .addMechanisms(Negotiation.Mechanism.newBuilder().setName("PLAIN"))
                    .setToken(ByteString.copyFromUtf8(
                            "\0" + System.getProperty("user.name") + "\0")));
        } else {
            prove(secret, login);
        }
        send(Frame.request(RequestHeader.newBuilder().setCallId(CONTEXT_ID).build(), EMPTY));
    }

    @Override
    public InputStream getInputStream() throws IOException {
        return tunnelIn == null ? super.getInputStream() : tunnelIn;
    }

    @Override
    public OutputStream getOutputStream() throws IOException {
        return tunnelOut == null ? super.getOutputStream() : tunnelOut;
    }

    private static Negotiation.Builder step(Step kind) {
        return Negotiation.newBuilder().setStep(kind);
    }

    private static Negotiation.Builder offer(boolean isSecure, Login.Secret secret) {
        Negotiation.Builder offer = step(Step.OFFER)
                .addFeatures(Feature.FEATURE_FLAGS)
                .addAuthentications(Authentication.newBuilder().setSasl(EMPTY));
        if (isSecure) {
            offer.addFeatures(Feature.TLS);
        }
        if (!secret.bytes.isEmpty()) {
            Authentication.Builder kind = Authentication.newBuilder();
            offer.addAuthentications(secret.isJwt ? kind.setJwt(EMPTY) : kind.setToken(EMPTY));
        }
        return offer;
    }

    private void prove(Login.Secret secret, Login login) throws IOException {
        try {
            exchange(
                    secret.isJwt
                            ? step(Step.JWT_EXCHANGE)
                                    .setJwt(Negotiation.Jwt.newBuilder().setText(secret.bytes))
                            : step(Step.TOKEN_EXCHANGE).setSignedToken(secret.bytes));
        } catch (PukuException e) {
            if (e.code() == Code.UNAUTHENTICATED && login.isRefused(secret)) {
                throw new IOException(e.getMessage(), e); // The next connection has another.
            }
            throw e;
        }
    }

    private void tell(Negotiation.Builder step) throws IOException {
        send(Frame.request(
                RequestHeader.newBuilder().setCallId(NEGOTIATION_ID).build(), step.build()));
    }

    private Negotiation exchange(Negotiation.Builder step) throws IOException {
        tell(step);
        return Frame.read(in, MAX_STEP_BYTES).message(Negotiation.parser());
    }

    private void startTls(String host, Login login) throws IOException {
        Tunnel tunnel = new Tunnel();
        tunnelIn = tunnel;
        tunnelOut = tunnel.writer;
        SSLSocket tls = (SSLSocket) login.sockets().createSocket(this, host, getPort(), false);
        SSLParameters parameters = tls.getSSLParameters();
        parameters.setProtocols(new String[] {"TLSv1.3", "TLSv1.2"});
        parameters.setEndpointIdentificationAlgorithm("HTTPS");
        tls.setSSLParameters(parameters);
        try {
            tls.startHandshake();
        } catch (SSLException e) {
            if (e.getCause() instanceof CertificateException) {
                throw new PukuException(
                        Code.UNAUTHENTICATED,
                        "its certificate is not from the CA given, or not for that host: "
                                + e.getMessage(),
                        e);
            }
            throw e;
        }
        tunnel.open();
        in = tls.getInputStream();
        out = tls.getOutputStream();
    }

    /** What TLS writes leaves as one step when it next reads, until this is opened. */
    private final class Tunnel extends InputStream {
        private final InputStream plainIn = in;
        private final OutputStream plainOut = out;
        private final ByteArrayOutputStream flight = new ByteArrayOutputStream();
        private InputStream answer = InputStream.nullInputStream();
        private boolean isOpen;

        final OutputStream writer = new OutputStream() {
            @Override
            public void write(int value) throws IOException {
                (isOpen ? plainOut : flight).write(value);
            }

            @Override
            public void write(byte[] bytes, int start, int count) throws IOException {
                (isOpen ? plainOut : flight).write(bytes, start, count);
            }
        };

        /** In TLS 1.3 the client has the last word, which is not answered. */
        void open() throws IOException {
            if (flight.size() > 0) {
                tell(takeFlight());
            }
            isOpen = true;
        }

        @Override
        public int read() throws IOException {
            return source().read();
        }

        @Override
        public int read(byte[] bytes, int start, int count) throws IOException {
            return source().read(bytes, start, count);
        }

        private InputStream source() throws IOException {
            if (!isOpen && answer.available() == 0) {
                answer = exchange(takeFlight()).getTlsRecords().newInput();
            }
            return isOpen ? plainIn : answer;
        }

        private Negotiation.Builder takeFlight() {
            ByteString records = ByteString.copyFrom(flight.toByteArray());
            flight.reset();
            return step(Step.TLS_HANDSHAKE).setTlsRecords(records);
        }
    }
}
