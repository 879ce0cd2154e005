package puku.flink.catalog;

import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.ConfigOptions;
import org.apache.flink.configuration.ReadableConfig;
import org.apache.flink.table.catalog.Catalog;
import org.apache.flink.table.catalog.CommonCatalogOptions;
import org.apache.flink.table.factories.CatalogFactory;
import org.apache.flink.table.factories.FactoryUtil;

import puku.flink.Options;

import java.util.Set;

/** CREATE CATALOG with 'type' = 'puku'. */
public final class PukuCatalogFactory implements CatalogFactory {
    private static final ConfigOption<String> DEFAULT_DATABASE = ConfigOptions.key(
                    CommonCatalogOptions.DEFAULT_DATABASE_KEY)
            .stringType()
            .defaultValue(puku.client.Catalog.DEFAULT_SCHEMA);

    @Override
    public String factoryIdentifier() {
        return Options.CONNECTOR;
    }

    @Override
    public Set<ConfigOption<?>> requiredOptions() {
        return Set.of(Options.MASTERS);
    }

    @Override
    public Set<ConfigOption<?>> optionalOptions() {
        return Set.of(Options.CA, Options.TOKEN_FILE, Options.TIMEOUT, DEFAULT_DATABASE);
    }

    @Override
    public Catalog createCatalog(Context context) {
        FactoryUtil.CatalogFactoryHelper helper =
                FactoryUtil.createCatalogFactoryHelper(this, context);
        helper.validate();
        ReadableConfig options = helper.getOptions();
        return new PukuCatalog(
                context.getName(),
                options.get(DEFAULT_DATABASE),
                options.get(Options.MASTERS),
                Options.credentials(options),
                options.get(Options.TIMEOUT));
    }
}
