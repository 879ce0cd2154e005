<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars that scripts/install copies to build/kudu-client-new. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>puku</groupId>
  <artifactId>kudu-client-new</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kudu</groupId>
      <artifactId>kudu-client</artifactId>
      <version>1.18.0</version>
    </dependency>
    <!-- That release needs it, and does not say so. -->
    <dependency>
      <groupId>com.stumbleupon</groupId>
      <artifactId>async</artifactId>
      <version>1.4.1</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
