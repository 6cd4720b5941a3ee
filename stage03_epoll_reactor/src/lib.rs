//! Stage 3: a level-triggered epoll reactor.
