#pragma once

#include <optional>
#include <vector>

#include "device/memory.h"
#include "ir/layout.h"

// Which device has which part of a tensor. Each keeps its parts end to end, in their order.
namespace tenon::device {

class Device;

struct Run {
    const Device* owner;
    int64_t length;

    bool operator==(const Run&) const = default;
};

/// None is empty, and neighbours have different owners.
class Runs {
public:
    void add(const Device* owner, int64_t length);
    void add(const Runs& others);

    const std::vector<Run>& list() const { return list_; }
    int64_t total() const;
    int64_t length_of(const Device* owner) const;
    /// Null if there are several.
    const Device* sole_owner() const { return list_.size() == 1 ? list_[0].owner : nullptr; }
    bool operator==(const Runs&) const = default;

private:
    std::vector<Run> list_;
};

/// The owners of a tensor's elements, if they depend on the index along one axis alone.
struct Division {
    /// Means nothing if there is a sole owner.
    int axis = 0;
    Runs runs = {};

    /// Whether it cuts no quantised block.
    bool suits(Type type) const;
    bool operator==(const Division& other) const {
        return runs.sole_owner() != nullptr ? runs.sole_owner() == other.runs.sole_owner()
                                            : axis == other.axis && runs == other.runs;
    }
};

/// A view as one owner has it.
struct LocalView {
    const Device* owner;
    ir::Layout layout;
    int64_t offset;
};

struct DividedView {
    Division division;
    std::vector<LocalView> parts;

    /// Null if it has nothing.
    const LocalView* part_of(const Device* owner) const;
};

/// The owners of a range of bytes. Views have only offsets and strides, so this is what shows how they are divided.
class Ownership {
public:
    /// A pattern that repeats, and is as short as it can be.
    struct Region {
        int64_t period;
        int64_t repeats;
        Runs runs;

        int64_t bytes() const { return period * repeats; }
        /// How many of the owner's bytes come before this one.
        int64_t local_offset(const Device* owner, int64_t offset) const;
        Selection selection_of(const Device* owner) const;
        bool operator==(const Region&) const = default;
    };

    /// Appends a dense tensor.
    void add(const ir::TensorType& tensor, const Division& division);
    static Ownership of(const ir::TensorType& tensor, const Division& division) {
        Ownership ownership;
        ownership.add(tensor, division);
        return ownership;
    }

    /// Without any, every device has everything.
    const std::vector<Region>& regions() const { return regions_; }
    bool is_mirrored() const { return regions_.empty(); }
    int64_t bytes_of(const Device* owner) const;

    /// Nothing unless each owner's elements form a tensor again.
    std::optional<DividedView> divide(const ir::Layout& view, int64_t offset) const;

    bool operator==(const Ownership&) const = default;

private:
    std::vector<Region> regions_;
};

}  // namespace tenon::device
