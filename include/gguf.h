// Reading and writing GGUF, the file format of ggml models: typed metadata, a table of tensors, then their data.
//
// A gguf_context holds the metadata and the table. Entries and tensors are numbered from 0 in file order. A pointer
// that a getter returns lasts until its entry is replaced or removed, or the context is freed.
//
// Functions that open or write a file report failure by their result, with the cause in the log and in
// tenon_last_error(). Elsewhere a mistake, such as a number out of range or the wrong type, goes to the error
// handler: see tenon.h. docs/formats.md lists the versions and limits.

#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "ggml.h"

#define GGUF_MAGIC "GGUF"
/// The version of new files.
#define GGUF_VERSION 3

/// A u32 entry, a power of two, to whose multiples the header and each tensor are padded.
#define GGUF_KEY_GENERAL_ALIGNMENT "general.alignment"
#define GGUF_DEFAULT_ALIGNMENT 32

#ifdef __cplusplus
extern "C" {
#endif

/// The type of a metadata value, or of an array's elements. Arrays do not nest.
enum gguf_type {
    GGUF_TYPE_UINT8 = 0,
    GGUF_TYPE_INT8 = 1,
    GGUF_TYPE_UINT16 = 2,
    GGUF_TYPE_INT16 = 3,
    GGUF_TYPE_UINT32 = 4,
    GGUF_TYPE_INT32 = 5,
    GGUF_TYPE_FLOAT32 = 6,
    GGUF_TYPE_BOOL = 7,
    GGUF_TYPE_STRING = 8,
    GGUF_TYPE_ARRAY = 9,
    GGUF_TYPE_UINT64 = 10,
    GGUF_TYPE_INT64 = 11,
    GGUF_TYPE_FLOAT64 = 12,
    GGUF_TYPE_COUNT,
};

/// "u8", "str", "arr" and so on; NULL for any other number.
GGML_API const char* gguf_type_name(enum gguf_type type);

// ---- Opening

struct gguf_context;

struct gguf_init_params {
    /// Gives the tensors in `*ctx` no data. A file that has only a header can then be opened too.
    bool no_alloc;
    /// Receives a new context with the file's tensors, for the caller to free. Unless `no_alloc` is set, its first
    /// tensor is an extra one that holds the data of the others. A file that ends amid its tensor data is refused.
    /// With NULL here, only the header is read.
    struct ggml_context** ctx;
};

/// A context with no entries and no tensors, from which to build a file.
GGML_API struct gguf_context* gguf_init_empty(void);

/// NULL on failure. The file is not kept open.
GGML_API struct gguf_context* gguf_init_from_file(const char* path, struct gguf_init_params params);

/// Reads from where the stream stands, and leaves it at the tensor data, or after the data if that was loaded.
/// The stream must be able to seek. Padding and the data offset count from the beginning of the stream.
GGML_API struct gguf_context* gguf_init_from_file_ptr(FILE* stream, struct gguf_init_params params);
/// From memory, which is not needed afterwards.
GGML_API struct gguf_context* gguf_init_from_buffer(const void* data, size_t size, struct gguf_init_params params);

/// Reads up to `len` bytes from `offset` in the file, and returns how many.
typedef size_t (*gguf_reader_callback_t)(void* user_data, void* output, uint64_t offset, size_t len);
/// Asks for `max_chunk_read` bytes at most in a call, unless that is 0, and for nothing past `max_expected_size`.
GGML_API struct gguf_context* gguf_init_from_callback(gguf_reader_callback_t callback, void* user_data,
                                                      size_t max_chunk_read, uint64_t max_expected_size,
                                                      struct gguf_init_params params);

/// Accepts NULL. A ggml_context that was made along with it lives on.
GGML_API void gguf_free(struct gguf_context* gguf);

GGML_API uint32_t gguf_get_version(const struct gguf_context* gguf);
GGML_API size_t gguf_get_alignment(const struct gguf_context* gguf);
/// Where the tensor data starts in the file that was read.
GGML_API size_t gguf_get_data_offset(const struct gguf_context* gguf);

// ---- Reading metadata

GGML_API int64_t gguf_get_n_kv(const struct gguf_context* gguf);
/// The entry's number, or -1.
GGML_API int64_t gguf_find_key(const struct gguf_context* gguf, const char* key);
GGML_API const char* gguf_get_key(const struct gguf_context* gguf, int64_t key_id);
GGML_API enum gguf_type gguf_get_kv_type(const struct gguf_context* gguf, int64_t key_id);

// The entry must hold one element of exactly the type asked for.
GGML_API uint8_t gguf_get_val_u8(const struct gguf_context* gguf, int64_t key_id);
GGML_API int8_t gguf_get_val_i8(const struct gguf_context* gguf, int64_t key_id);
GGML_API uint16_t gguf_get_val_u16(const struct gguf_context* gguf, int64_t key_id);
GGML_API int16_t gguf_get_val_i16(const struct gguf_context* gguf, int64_t key_id);
GGML_API uint32_t gguf_get_val_u32(const struct gguf_context* gguf, int64_t key_id);
GGML_API int32_t gguf_get_val_i32(const struct gguf_context* gguf, int64_t key_id);
GGML_API float gguf_get_val_f32(const struct gguf_context* gguf, int64_t key_id);
GGML_API uint64_t gguf_get_val_u64(const struct gguf_context* gguf, int64_t key_id);
GGML_API int64_t gguf_get_val_i64(const struct gguf_context* gguf, int64_t key_id);
GGML_API double gguf_get_val_f64(const struct gguf_context* gguf, int64_t key_id);
GGML_API bool gguf_get_val_bool(const struct gguf_context* gguf, int64_t key_id);
GGML_API const char* gguf_get_val_str(const struct gguf_context* gguf, int64_t key_id);
/// The bytes of a single value of any type but string.
GGML_API const void* gguf_get_val_data(const struct gguf_context* gguf, int64_t key_id);

/// The type of an array's elements.
GGML_API enum gguf_type gguf_get_arr_type(const struct gguf_context* gguf, int64_t key_id);
GGML_API size_t gguf_get_arr_n(const struct gguf_context* gguf, int64_t key_id);
/// The elements of an array of any type but string. A bool is one byte.
GGML_API const void* gguf_get_arr_data(const struct gguf_context* gguf, int64_t key_id);
GGML_API const char* gguf_get_arr_str(const struct gguf_context* gguf, int64_t key_id, size_t index);

// ---- Reading the tensor table

GGML_API int64_t gguf_get_n_tensors(const struct gguf_context* gguf);
/// The tensor's number, or -1.
GGML_API int64_t gguf_find_tensor(const struct gguf_context* gguf, const char* name);
GGML_API const char* gguf_get_tensor_name(const struct gguf_context* gguf, int64_t tensor_id);
GGML_API enum ggml_type gguf_get_tensor_type(const struct gguf_context* gguf, int64_t tensor_id);
/// GGML_MAX_DIMS lengths, valid until a tensor is added.
GGML_API const int64_t* gguf_get_tensor_ne(const struct gguf_context* gguf, int64_t tensor_id);
/// In bytes, counted from gguf_get_data_offset().
GGML_API size_t gguf_get_tensor_offset(const struct gguf_context* gguf, int64_t tensor_id);
/// In bytes, without padding.
GGML_API size_t gguf_get_tensor_size(const struct gguf_context* gguf, int64_t tensor_id);

// ---- Changing metadata

// A setter copies its arguments into a new last entry, and drops an earlier entry with that key.
GGML_API void gguf_set_val_u8(struct gguf_context* gguf, const char* key, uint8_t value);
GGML_API void gguf_set_val_i8(struct gguf_context* gguf, const char* key, int8_t value);
GGML_API void gguf_set_val_u16(struct gguf_context* gguf, const char* key, uint16_t value);
GGML_API void gguf_set_val_i16(struct gguf_context* gguf, const char* key, int16_t value);
GGML_API void gguf_set_val_u32(struct gguf_context* gguf, const char* key, uint32_t value);
GGML_API void gguf_set_val_i32(struct gguf_context* gguf, const char* key, int32_t value);
GGML_API void gguf_set_val_f32(struct gguf_context* gguf, const char* key, float value);
GGML_API void gguf_set_val_u64(struct gguf_context* gguf, const char* key, uint64_t value);
GGML_API void gguf_set_val_i64(struct gguf_context* gguf, const char* key, int64_t value);
GGML_API void gguf_set_val_f64(struct gguf_context* gguf, const char* key, double value);
GGML_API void gguf_set_val_bool(struct gguf_context* gguf, const char* key, bool value);
GGML_API void gguf_set_val_str(struct gguf_context* gguf, const char* key, const char* value);
/// An array of `count` elements of any type but string.
GGML_API void gguf_set_arr_data(struct gguf_context* gguf, const char* key, enum gguf_type type, const void* elements,
                                size_t count);
GGML_API void gguf_set_arr_str(struct gguf_context* gguf, const char* key, const char** strings, size_t count);
/// Sets every entry that `source` has, in order.
GGML_API void gguf_set_kv(struct gguf_context* gguf, const struct gguf_context* source);

/// Returns the number that the entry had, or -1. Later entries move down by one.
GGML_API int64_t gguf_remove_key(struct gguf_context* gguf, const char* key);

// ---- Changing the tensor table

/// Appends a tensor, whose name must be new. Its data is not copied, and is read when the file is written.
GGML_API void gguf_add_tensor(struct gguf_context* gguf, const struct ggml_tensor* tensor);
/// Changes the type in the table and moves the later tensors to fit. No data is converted.
GGML_API void gguf_set_tensor_type(struct gguf_context* gguf, const char* name, enum ggml_type type);
/// Says where in host memory the tensor's bytes will be when the file is written.
GGML_API void gguf_set_tensor_data(struct gguf_context* gguf, const char* name, const void* data);

// ---- Writing
//
// To write a model that does not fit in memory, write with `only_meta` and append each tensor, padded with zeros to
// the alignment. Or leave gguf_get_meta_size() bytes free, write the tensors, and fill the gap at the end.

/// Returns false on failure.
GGML_API bool gguf_write_to_file(const struct gguf_context* gguf, const char* path, bool only_meta);
/// Writes from where the stream stands, and flushes it.
GGML_API bool gguf_write_to_file_ptr(const struct gguf_context* gguf, FILE* stream, bool only_meta);

/// The size of everything before the tensor data, padding included.
GGML_API size_t gguf_get_meta_size(const struct gguf_context* gguf);
/// Writes those bytes to `destination`.
GGML_API void gguf_get_meta_data(const struct gguf_context* gguf, void* destination);

#ifdef __cplusplus
}
#endif
