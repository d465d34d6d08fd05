// What the scheduler allocates, and what it says about it.

#include <malloc.h>
#include <sys/mman.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "failing_heap.h"
#include "fixture.h"
#include "tenon.h"

namespace tenon::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Row = std::vector<std::string>;

enum Column {
    id,
    source_id,
    view_offset,
    name,
    buffer_id,
    buffer_name,
    offset,
    size,
    op,
    type,
    shape,
    first,
    last,
    storage
};

std::string text_of(const void* pointer) {
    std::array<char, 32> text{};
    std::snprintf(text.data(), text.size(), "%p", pointer);
    return text.data();
}

class Memory : public Scheduler {
protected:
    Memory() { std::filesystem::create_directory(folder); }
    ~Memory() override { std::filesystem::remove_all(folder); }

    std::string exported_text(ggml_cgraph* which) const {
        ggml_gallocr_export_allocs((folder / "out.csv").c_str(), which);
        return (std::ostringstream() << std::ifstream(folder / "out.csv").rdbuf()).str();
    }

    /// Without the heading. No name may need quotes.
    std::vector<Row> exported(ggml_cgraph* which) const {
        std::istringstream lines(exported_text(which));
        std::vector<Row> rows;
        for (std::string line; std::getline(lines, line);) {
            std::istringstream fields(line + ",");
            rows.emplace_back();
            for (std::string field; std::getline(fields, field, ',');) rows.back().push_back(field);
        }
        return {rows.begin() + 1, rows.end()};
    }

    static Row column(const std::vector<Row>& rows, Column which) {
        Row values;
        for (const Row& row : rows) values.push_back(row.at(which));
        return values;
    }

    /// Rotary embedding and attention written as products, over a cache in the plan.
    void build_attention(int64_t tokens, int64_t keys) {
        ggml_reset(context.get());
        ggml_context* const ctx = context.get();
        input = ggml_new_tensor_3d(ctx, GGML_TYPE_F32, width, 4, tokens);
        positions = ggml_new_tensor_1d(ctx, GGML_TYPE_I32, tokens);
        ggml_tensor* queries =
            ggml_permute(ctx, ggml_rope(ctx, ggml_mul_mat(ctx, matrix, input), positions, width, 0), 0, 2, 1, 3);
        ggml_tensor* scores = ggml_mul_mat(ctx, ggml_new_tensor_2d(ctx, GGML_TYPE_F16, width, keys), queries);
        output = ggml_mul_mat(ctx, ggml_new_tensor_2d(ctx, GGML_TYPE_F16, keys, width), ggml_soft_max(ctx, scores));
        graph = graph_of(output);
    }

    ggml_tensor* positions{};
    std::filesystem::path folder = std::filesystem::temp_directory_path() / ("tenon-map-" + std::to_string(getpid()));
};

TEST_F(Memory, AttentionWrittenAsProductsHasNoScoreMatrix) {
    constexpr size_t score_bytes = size_t{4096} * 512 * 4 * sizeof(float);
    build_attention(512, 4096);
    ASSERT_TRUE(ggml_backend_sched_reserve(scheduler.get(), graph));
    EXPECT_LT(arena_size(), score_bytes / 8);
}

/// The address space that the process has mapped, other than malloc's.
int64_t mapped_bytes() {
    int64_t pages = 0;
    // It stays open, because freeing its buffer may shrink the heap between the two readings.
    std::ifstream sizes("/proc/self/statm");
    sizes >> pages;
    const struct mallinfo2 heap = mallinfo2();
    return pages * getpagesize() - static_cast<int64_t>(heap.arena + heap.hblkhd);
}

TEST_F(Memory, NothingIsMappedAfterReserve) {
    if (!FailingHeap::works) GTEST_SKIP() << "a sanitizer has the heap, and maps memory for it";
    ggml_backend_cpu_set_n_threads(cpu.get(), 1);
    build_attention(64, 1024);
    ASSERT_TRUE(ggml_backend_sched_reserve(scheduler.get(), graph));
    const int64_t reserved = mapped_bytes();
    for (const int64_t tokens : {1, 64, 5}) {
        build_attention(tokens, 1024);
        allocate(1);
        ggml_backend_tensor_memset(positions, 0, 0, ggml_nbytes(positions));
        compute();
        EXPECT_EQ(mapped_bytes(), reserved);
    }
}

TEST_F(Memory, AClearedBufferIsZeroAndNotResident) {
    constexpr size_t bytes = (64 << 20) + 96;
    const ggml_backend_buffer_ptr buffer(ggml_backend_alloc_buffer(cpu.get(), bytes));
    ggml_backend_buffer_clear(buffer.get(), 7);
    ggml_backend_buffer_clear(buffer.get(), 0);
    auto* const base = static_cast<uint8_t*>(ggml_backend_buffer_get_base(buffer.get()));
    std::vector<uint8_t> pages(bytes / getpagesize() + 1);
    ASSERT_EQ(mincore(base, bytes, pages.data()), 0);
    EXPECT_LT(std::ranges::count(pages, 1), pages.size() / 8);
    EXPECT_EQ(std::count(base, base + bytes, 0), bytes);
}

TEST_F(Memory, TheExportHasLeavesThenNodesWhereTheyLie) {
    build();
    ggml_tensor* part = ggml_view_1d(context.get(), output, 4, 16);
    ggml_build_forward_expand(graph, part);
    // With an observer nothing is fused.
    ggml_backend_sched_set_eval_callback(
        scheduler.get(), [](ggml_tensor*, bool, void*) { return false; }, nullptr);
    ASSERT_TRUE(ggml_backend_sched_alloc_graph(scheduler.get(), graph));
    EXPECT_THAT(exported_text(graph),
                ::testing::StartsWith(
                    "tensor_id,tensor_view_src_id,tensor_view_offs,tensor_name,buffer_id,buffer_name,offset,size,op,"));

    const std::vector<Row> rows = exported(graph);
    const std::array tensors{matrix, input, gain, normed->src[0], normed, product, output, part};
    ASSERT_EQ(rows.size(), tensors.size());
    for (size_t i = 0; i < rows.size(); ++i) {
        const ggml_tensor& tensor = *tensors[i];
        const auto at =
            static_cast<char*>(tensor.data) - static_cast<char*>(ggml_backend_buffer_get_base(tensor.buffer));
        EXPECT_THAT(
            Row(rows[i].begin(), rows[i].begin() + op),
            ElementsAre(text_of(&tensor), text_of(tensor.view_src), std::to_string(tensor.view_offs), tensor.name,
                        text_of(tensor.buffer), "CPU", std::to_string(at), std::to_string(ggml_nbytes(&tensor))));
    }
    EXPECT_THAT(Row(rows[5].begin() + op, rows[5].end()),
                ElementsAre("MUL_MAT", "f32", "32x3x1x1", "2", "3", "transient", "", ""));
    EXPECT_THAT(column(rows, first), ElementsAre("2", "0", "1", "0", "1", "2", "3", "3"));
    EXPECT_THAT(column(rows, last), ElementsAre("2", "5", "1", "1", "2", "3", "5", "5"));
}

TEST_F(Memory, TheExportSaysWhatHasNoBytes) {
    EXPECT_EQ(ggml_graph_n_nodes(ggml_backend_sched_get_graph_copy(scheduler.get())), 0);
    build();
    EXPECT_THAT(column(exported(graph), storage), ElementsAre("client", "unallocated", "client", "unallocated",
                                                              "unallocated", "unallocated", "unallocated"));
    allocate(1);
    const std::vector<Row> rows = exported(ggml_backend_sched_get_graph_copy(scheduler.get()));
    EXPECT_THAT(column(rows, storage), ElementsAre("client", "input", "client", "fused", "fused", "fused", "output"));
    EXPECT_EQ(rows[3][buffer_id], "(nil)");
    EXPECT_EQ(rows[3].back(), "384") << "the step's scratch: three normalised rows";
    EXPECT_EQ(rows[6][first], "0") << "the step writes its result from the start";

    ggml_backend_sched_reset(scheduler.get());
    EXPECT_EQ(column(exported(graph), offset), column(rows, offset));
}

TEST_F(Memory, ExportedNamesAreQuotedAndNeverFormulas) {
    build();
    ggml_set_name(input, "a,\"b\"\nc");
    ggml_set_name(product, "=SUM(A1,B1)");
    ggml_set_name(output, "'quoted");
    EXPECT_THAT(exported_text(graph), ::testing::AllOf(HasSubstr(",\"a,\"\"b\"\"\nc\","),
                                                       HasSubstr(",\"'=SUM(A1,B1)\","), HasSubstr(",''quoted,")));
}

TEST_F(Memory, AnExportThatCannotBeWrittenIsOnlyReported) {
    build();
    ggml_gallocr_export_allocs((folder / "absent" / "out.csv").c_str(), graph);
    EXPECT_THAT(tenon_last_error(), HasSubstr("absent/out.csv: No such file"));
    ggml_gallocr_export_allocs("/dev/full", graph);
    EXPECT_THAT(tenon_last_error(), HasSubstr("No space left"));
    ggml_gallocr_export_allocs(nullptr, graph);
    EXPECT_THAT(tenon_last_error(), HasSubstr("the file name"));
}

TEST_F(Memory, EachDistinctPlanIsMappedOnceAndReplacesNoFile) {
    std::ofstream(folder / "allocs1.csv") << "kept";
    setenv("TENON_MAP", folder.c_str(), 1);
    for (const int64_t tokens : {9, 2, 9, 2, 2}) {
        build(tokens);
        allocate(1);
    }
    unsetenv("TENON_MAP");
    Row files;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) files.push_back(entry.path().filename());
    EXPECT_THAT(files, ::testing::UnorderedElementsAre("allocs0.csv", "allocs1.csv", "allocs2.csv"));
    EXPECT_EQ(std::filesystem::file_size(folder / "allocs1.csv"), 4);
}

}  // namespace
}  // namespace tenon::testing
