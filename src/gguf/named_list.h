#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace tenon::gguf {

/// Items in order, each with a unique `name` by which it is found in constant time. An item never moves, so
/// pointers into it last until it is erased.
template <class Item>
class NamedList {
public:
    static constexpr int64_t absent = -1;

    int64_t size() const { return std::ssize(items_); }
    const Item& operator[](int64_t index) const { return *items_[index]; }
    /// The name must not be changed.
    Item& operator[](int64_t index) { return *items_[index]; }

    int64_t find(std::string_view name) const {
        const auto found = indices_.find(name);
        return found == indices_.end() ? absent : found->second;
    }

    void append(Item item) {
        items_.push_back(std::make_unique<Item>(std::move(item)));
        try {
            indices_.emplace(items_.back()->name, size() - 1);
        } catch (...) {
            items_.pop_back();
            throw;
        }
    }

    void erase(int64_t index) {
        indices_.erase(items_[index]->name);
        items_.erase(items_.begin() + index);
        for (; index < size(); ++index) indices_[items_[index]->name] = index;
    }

private:
    std::vector<std::unique_ptr<Item>> items_;
    std::unordered_map<std::string_view, int64_t> indices_;
};

}  // namespace tenon::gguf
