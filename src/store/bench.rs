//! What `stdq bench` asks of Redis.
