// What every shader starts with. It first defines WORKGROUP, or as WORKGROUP_ID the constant that gives it, and then
// declares its ARGUMENTS in the order in which the host adds them (dispatch.h): tensors, then 32-bit scalars.

#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_KHR_shader_subgroup_arithmetic : require

#ifdef WORKGROUP_ID
layout(local_size_x_id = WORKGROUP_ID) in;
#define WORKGROUP gl_WorkGroupSize.x
#else
layout(local_size_x = WORKGROUP) in;
#endif

#define ARGUMENTS layout(set = 0, binding = 0, std140) uniform Arguments
#define INFINITY uintBitsToFloat(0x7f800000u)
#define THREAD gl_LocalInvocationID.x

// Memory is reached by address, so no binding limits a tensor's size.
layout(buffer_reference, buffer_reference_align = 1) buffer Byte { uint8_t value; };
layout(buffer_reference, buffer_reference_align = 1) buffer Bytes4 { u8vec4 value; };
layout(buffer_reference, buffer_reference_align = 2) buffer Short { uint16_t value; };
layout(buffer_reference, buffer_reference_align = 2) buffer Shorts4 { u16vec4 value; };
layout(buffer_reference, buffer_reference_align = 4) buffer Word { uint value; };
layout(buffer_reference, buffer_reference_align = 4) buffer Float { float value; };
layout(buffer_reference, buffer_reference_align = 8) buffer Words2 { uvec2 value; };
layout(buffer_reference, buffer_reference_align = 16) buffer Words4 { uvec4 value; };

layout(push_constant) uniform Launch {
    // A word that the host reads after waiting: not zero if an index was out of range.
    uint64_t fault;
    // The grid is folded into two dimensions, and may have a few workgroups more than this.
    uint workgroups;
};

// Strides are in bytes; along axis 0, between blocks. An absent tensor has the address `fault` and no strides:
// lavapipe makes some loads even in a branch that no thread takes.
struct Tensor {
    uvec4 shape;
    uvec4 strides;
    uint64_t address;
};

uint workgroup_index() {
    return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
}

uint thread_index() {
    return workgroup_index() * WORKGROUP + THREAD;
}

uint divide_up(uint value, uint divisor) {
    return (value + divisor - 1) / divisor;
}

bool present(Tensor tensor) {
    return tensor.address != fault;
}

uint count_of(uvec4 shape) {
    return shape.x * shape.y * shape.z * shape.w;
}

// Counts with axis 0 fastest.
uvec4 place_of(uint index, uvec4 shape) {
    const uint row = index / shape.x;
    const uint matrix = row / shape.y;
    const uint batch = matrix / shape.z;
    return uvec4(index - row * shape.x, row - matrix * shape.y, matrix - batch * shape.z, batch);
}

// The place along axes 1 to 3 of the row with this number.
uvec3 row_place(uint row, Tensor tensor) {
    return place_of(row, uvec4(1, tensor.shape.yzw)).yzw;
}

uint64_t row_address(Tensor tensor, uvec3 row) {
    const uvec3 offsets = row * tensor.strides.yzw;
    return tensor.address + (offsets.x + offsets.y + offsets.z);
}

// `place.x` counts blocks, which for a type that is not quantised are elements.
uint64_t address_of(Tensor tensor, uvec4 place) {
    return row_address(tensor, place.yzw) + place.x * tensor.strides.x;
}

// In a tensor that is repeated along each axis.
uint64_t repeated_address(Tensor tensor, uvec4 place) {
    return address_of(tensor, place % tensor.shape);
}

// Reads an i32, or an i64 if `wide`. One that is out of range is reported, and must not be used.
bool read_index(uint64_t address, bool wide, uint limit, out uint index) {
    index = Word(address).value;
    if (wide && Word(address + 4).value != 0) index = limit;
    if (index >= limit) Word(fault).value = 1;
    return index < limit;
}

// As ir::no_expert.
const uint NO_EXPERT = ~0u;

// Likewise for the id of an expert. A slot without one gives expert 0, and its result must be dropped.
bool read_expert(uint64_t address, uint limit, out uint expert, out bool unused) {
    unused = Word(address).value == NO_EXPERT;
    expert = 0;
    return (unused && limit > 0) || read_index(address, false, limit, expert);
}
