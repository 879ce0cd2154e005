# It is loaded into a program that has no sanitizer, so it takes none of the project's flags.
add_library(no_exit_handlers MODULE no_exit_handlers.c)
set_target_properties(no_exit_handlers PROPERTIES
                      COMPILE_OPTIONS "-Wall;-Wextra;-Werror" LINK_OPTIONS "")
