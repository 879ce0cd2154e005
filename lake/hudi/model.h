/* model.h: spelling the Avro schemas of Hudi's metadata. */
#pragma once

/* FIELDS are FIELDs with "," between them. */
#define RECORD(name, fields)                                                                       \
    "{\"type\":\"record\",\"namespace\":\"org.apache.hudi.avro.model\",\"name\":\"" name           \
    "\",\"fields\":[" fields "]}"
#define FIELD(name, type) "{\"name\":\"" name "\",\"type\":" type "}"
#define ARRAY(items) "{\"type\":\"array\",\"items\":" items "}"
#define MAP(values) "{\"type\":\"map\",\"values\":" values "}"
#define OPTIONAL(type) "[\"null\"," type "]"
#define TEXT "\"string\""
#define BOOLEAN "\"boolean\""
#define INT "\"int\""
#define LONG "\"long\""
#define DOUBLE "\"double\""
