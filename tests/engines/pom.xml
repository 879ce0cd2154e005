<?xml version="1.0" encoding="UTF-8"?>
<!-- Stock connectors. A module each, because their libraries conflict, and no part of the parent's
     reactor, because they are large. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>puku</groupId>
    <artifactId>puku-tests</artifactId>
    <version>0</version>
  </parent>
  <artifactId>engines</artifactId>
  <packaging>pom</packaging>

  <modules>
    <module>flink</module>
    <module>spark</module>
    <module>trino</module>
  </modules>

  <properties>
    <store>puku</store>
    <root>${project.basedir}/../../..</root>
    <engine.options/>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <version>5.10.3</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <configuration>
          <compilerArgs combine.children="append">
            <!-- Spark's log4j brings an annotation processor, which has nothing to do here. -->
            <arg>-Xlint:-processing</arg>
          </compilerArgs>
        </configuration>
        <executions>
          <execution>
            <!-- Adds what the modules share, and the one class that starts a cluster. -->
            <id>default-testCompile</id>
            <configuration>
              <compileSourceRoots>
                <sources>${project.build.testSourceDirectory}</sources>
                <sources>${root}/tests/engines/src/test/java</sources>
                <sources>${root}/tests/compat/src/test/java</sources>
              </compileSourceRoots>
              <testIncludes>
                <include>puku/engines/*.java</include>
                <include>puku/compat/LocalCluster.java</include>
              </testIncludes>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.2.5</version>
        <configuration>
          <argLine>-XX:TieredStopAtLevel=1 -XX:+UseSerialGC ${engine.options}</argLine>
          <environmentVariables>
            <SPARK_LOCAL_IP>127.0.0.1</SPARK_LOCAL_IP>
          </environmentVariables>
          <systemPropertyVariables>
            <root>${root}</root>
            <store>${store}</store>
            <org.slf4j.simpleLogger.defaultLogLevel>error</org.slf4j.simpleLogger.defaultLogLevel>
            <junit.jupiter.execution.timeout.default>10m</junit.jupiter.execution.timeout.default>
          </systemPropertyVariables>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
