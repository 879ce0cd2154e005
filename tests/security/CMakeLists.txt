add_executable(list_calls list_calls.c)
target_link_libraries(list_calls PRIVATE puku_master puku_tserver puku_sim)
target_link_options(list_calls PRIVATE LINKER:--wrap=rpc_server_add LINKER:--wrap=http_server_add)
