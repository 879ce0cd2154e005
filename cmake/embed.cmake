# cmake -DOUT=site_files.c -DFILES="a;b" -P embed.cmake writes the SITE_FILES of server/pages/site.h.
set(arrays "")
set(entries "")
foreach(file ${FILES})
    get_filename_component(name ${file} NAME)
    string(MAKE_C_IDENTIFIER "file_${name}" array)
    file(READ ${file} hex HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
    string(APPEND arrays "static const uint8_t ${array}[] = {${bytes}};\n")
    string(APPEND entries "    {\"${name}\", {${array}, sizeof ${array}}},\n")
endforeach()
file(WRITE ${OUT} "#include \"server/pages/site.h\"\n\n${arrays}\n"
                  "const struct site_file SITE_FILES[] = {\n${entries}    {0},\n};\n")
