package puku.trino;

import io.trino.spi.ErrorCode;
import io.trino.spi.ErrorCodeSupplier;
import io.trino.spi.ErrorType;
import io.trino.spi.StandardErrorCode;
import io.trino.spi.TrinoException;

import puku.client.PukuException;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.util.function.Supplier;

/** Gives the library's failures codes of Trino's, which would else take them for its own bugs. */
final class Errors {
    private static final ErrorCode PUKU_ERROR =
            new ErrorCode(0x0707_0000, "PUKU_ERROR", ErrorType.EXTERNAL);

    private Errors() {}

    static <T> T translating(Supplier<T> work) {
        try {
            return work.get();
        } catch (PukuException e) {
            throw translate(e);
        }
    }

    /** The same object, with the failures of all its methods translated. */
    static <T> T translating(Class<T> role, T target) {
        ClassLoader loader = Errors.class.getClassLoader();
        return role.cast(
                Proxy.newProxyInstance(loader, new Class<?>[] {role}, (self, method, arguments) -> {
                    try {
                        return method.invoke(target, arguments);
                    } catch (InvocationTargetException e) {
                        throw e.getCause() instanceof PukuException own
                                ? translate(own)
                                : e.getCause();
                    }
                }));
    }

    static TrinoException unsupported(String format, Object... arguments) {
        return new TrinoException(StandardErrorCode.NOT_SUPPORTED, format.formatted(arguments));
    }

    private static TrinoException translate(PukuException failure) {
        ErrorCodeSupplier code =
                switch (failure.code()) {
                    case INVALID, EXPIRED -> StandardErrorCode.GENERIC_USER_ERROR;
                    case NOT_FOUND -> StandardErrorCode.NOT_FOUND;
                    case EXISTS -> StandardErrorCode.ALREADY_EXISTS;
                    case UNSUPPORTED -> StandardErrorCode.NOT_SUPPORTED;
                    case UNAUTHENTICATED, DENIED -> StandardErrorCode.PERMISSION_DENIED;
                    case IMMUTABLE -> StandardErrorCode.CONSTRAINT_VIOLATION;
                    case MISMATCH, CONFLICT -> StandardErrorCode.TRANSACTION_CONFLICT;
                    default -> () -> PUKU_ERROR;
                };
        return new TrinoException(code, failure.getMessage(), failure);
    }
}
