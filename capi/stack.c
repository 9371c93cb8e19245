/* On every call from a stack that is not the thread's own, such as one from makecontext,
 * the runtime asks for the thread's bounds. For the main thread glibc finds them by reading
 * /proc/self/maps. The engine is linked so that the runtime asks here, where they are kept. */
#define _GNU_SOURCE
#include <pthread.h>

int __real_pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes);

/* The runtime asks only about the calling thread, and passes initialised attributes. */
__attribute__((visibility("hidden"))) int __wrap_pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes)
{
    static thread_local void *start;
    static thread_local size_t size;
    if (start)
        return pthread_attr_setstack(attributes, start, size);
    int code = __real_pthread_getattr_np(thread, attributes);
    return code ? code : pthread_attr_getstack(attributes, &start, &size);
}
