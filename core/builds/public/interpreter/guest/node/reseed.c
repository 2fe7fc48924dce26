// Makes Node's OpenSSL take fresh entropy from the kernel, for which JavaScript has no call.
// It is a Node-API addon that exports nothing: Node calls this each time that it is loaded.

int RAND_poll(void);

void *napi_register_module_v1(void *environment, void *exports) {
    RAND_poll();
    return exports;
}
