add_executable(libpuku_registers registers.c)
target_link_libraries(libpuku_registers PRIVATE puku::puku Threads::Threads)
