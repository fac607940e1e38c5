// A declaration without its types, and how it is given to the C interface.

#ifndef LEAKPROOF_DETAIL_DECLARATION_HPP
#define LEAKPROOF_DETAIL_DECLARATION_HPP

#include <leakproof.h>

#include <algorithm>
#include <deque>
#include <vector>

#include "types.hpp"

namespace leakproof {

// The values of a parameter. Made by `range`.
struct Range {
    std::string name;
    std::int64_t low = 0, high = 0;
};

namespace detail {

struct KindRecord {
    const Stored* stored = nullptr;
    std::string name;
    std::function<void(void* box)> destroy;
    std::optional<std::size_t> at_most;
    bool crosses_threads = false;
    leakproof_kind id = 0;

    void end(void* box) const {
        if (destroy) destroy(box);
        stored->release(box);
    }
};

struct Param {
    Use use = Use::value;
    const Type* type = nullptr;
    bool is_pointer = false;
    // For a handle that is made.
    const Stored* stored = nullptr;
    Range range;
    std::vector<std::string> when;
    std::optional<std::string> then;
    // It is found once all operations are known.
    const KindRecord* kind = nullptr;

    void* object(void* box) const { return kind->stored->type == type ? box : kind->stored->object_in(box); }
};

// Returns 0 for a result that means success.
using StatusTest = std::function<int(void* result)>;

struct OpRecord {
    std::string name;
    // Those of the function, and then the handles that it returns.
    std::vector<Param> params;
    // Its result, if that could be a status.
    const Type* result = nullptr;
    bool returns_a_number = false;
    const StatusTest* status = nullptr;
    std::function<int(const OpRecord&, leakproof_arg*)> call;
    bool may_fail = false;
    std::optional<std::uint64_t> max_allocations, max_bytes;
};

// An exception that leaves one of these ends the worker, which is a crash.
inline void destroy_handle(void* box, void* kind) noexcept { static_cast<KindRecord*>(kind)->end(box); }
inline std::uint64_t read_gauge(void* read) noexcept { return (*static_cast<std::function<std::uint64_t()>*>(read))(); }

inline int call_op(leakproof_arg* args, void* record) noexcept {
    const OpRecord& op = *static_cast<OpRecord*>(record);
#ifdef __cpp_exceptions
    try {
        return op.call(op, args);
    } catch (const std::exception& error) {
        return leakproof_fail(error.what());
    } catch (...) {
        return leakproof_fail("it threw something that is no std::exception");
    }
#else
    return op.call(op, args);
#endif
}

struct Declaration {
    // References to their elements must stay valid.
    std::deque<KindRecord> kinds;
    std::deque<OpRecord> ops;
    std::deque<std::pair<const Type*, StatusTest>> statuses;
    std::deque<std::pair<std::string, std::function<std::uint64_t()>>> gauges;
    std::string mistake;

    void complain(const OpRecord& op, const std::string& why) {
        if (mistake.empty()) mistake = "`" + op.name + "` " + why;
    }

    KindRecord& kind_of(const Stored& stored) {
        for (KindRecord& kind : kinds) {
            if (kind.stored->type == stored.type) return kind;
        }
        kinds.emplace_back().stored = &stored;
        return kinds.back();
    }

    // It changes the declaration, which must outlive `api`.
    void give_to(leakproof_api* api) {
        for (OpRecord& op : ops) settle_result(op);
        for (KindRecord& kind : kinds) {
            for (int number = 1; kind.name.empty(); number++) {
                const std::string name = kind.stored->object->word() + (number > 1 ? "_" + std::to_string(number) : "");
                const auto has_it = [&](const KindRecord& other) { return other.name == name; };
                if (std::none_of(kinds.begin(), kinds.end(), has_it)) kind.name = name;
            }
            kind.id = leakproof_add_kind(api, kind.name.c_str(), destroy_handle, &kind);
            if (kind.at_most) leakproof_at_most(api, kind.id, *kind.at_most);
            if (kind.crosses_threads) leakproof_crosses_threads(api, kind.id);
        }
        for (auto& [name, read] : gauges) leakproof_add_gauge(api, name.c_str(), read_gauge, &read);
        for (OpRecord& op : ops) {
            leakproof_add_op(api, op.name.c_str(), call_op, &op);
            for (Param& param : op.params) give_param(api, op, param);
            if (op.may_fail) leakproof_may_fail(api);
            if (op.max_allocations) leakproof_max_allocations(api, *op.max_allocations);
            if (op.max_bytes) leakproof_max_bytes(api, *op.max_bytes);
        }
        leakproof_speak_cpp(api, mistake.empty() ? nullptr : mistake.c_str());
    }

private:
    // A result is a status or a handle. The type of each handle that is made is a kind.
    void settle_result(OpRecord& op) {
        for (auto& [type, test] : statuses) {
            if (type == op.result) op.status = &test;
        }
        if (op.status && !op.returns_a_number) op.params.pop_back();
        if (!op.status && op.returns_a_number) {
            complain(op, "returns `" + op.result->spelling() + "`. If that is a status, say which value is success, as in " +
                             "`api.status(0)`. If not, return nothing");
        }
        for (Param& param : op.params) {
            if (param.use != Use::made) continue;
            param.kind = &kind_of(*param.stored);
            if (param.stored->is_raw_pointer && !param.kind->destroy) {
                complain(op, "makes a `" + param.stored->type->spelling() + "`, but nothing says how to destroy it. " +
                                 "Declare that with `api.handle(name, destroy)`");
            }
        }
    }

    // A parameter gets the handles of its own type, or else those that point to its type.
    const KindRecord* find_kind(const OpRecord& op, const Param& param) {
        std::vector<const KindRecord*> fitting;
        const bool is_taken = param.use == Use::take || param.use == Use::take_if_ok;
        for (const KindRecord& kind : kinds) {
            const bool is_raw = kind.stored->is_raw_pointer && kind.stored->object == param.type;
            if (param.is_pointer ? is_raw : kind.stored->type == param.type) return &kind;
            if (kind.stored->type == param.type || kind.stored->object == param.type) fitting.push_back(&kind);
        }
        const std::string needs = "needs a `" + param.type->spelling() + "`, ";
        if (fitting.empty()) {
            complain(op, needs + "which no operation makes");
        } else if (fitting.size() > 1 || is_taken) {
            complain(op, needs + (is_taken ? "and takes it" : "which several kinds of handle have") +
                             ". Give its parameter the type of the handle, such as `" + fitting[0]->stored->type->spelling() + "`");
        }
        return mistake.empty() ? fitting[0] : nullptr;
    }

    void give_param(leakproof_api* api, const OpRecord& op, Param& param) {
        if (param.use == Use::value) return leakproof_range(api, param.range.name.c_str(), param.range.low, param.range.high);
        if (param.use != Use::made) param.kind = find_kind(op, param);
        if (!param.kind) return;
        const leakproof_kind kind = param.kind->id;
        if (param.use == Use::read) leakproof_reads(api, kind);
        if (param.use == Use::write) leakproof_writes(api, kind);
        if (param.use == Use::take) leakproof_takes(api, kind);
        if (param.use == Use::take_if_ok) leakproof_takes_if_ok(api, kind);
        if (param.use == Use::parent) leakproof_parent(api, kind);
        if (param.use == Use::kept) leakproof_keeps(api, kind);
        if (param.use == Use::made) leakproof_makes(api, kind);
        for (const std::string& state : param.when) leakproof_when(api, state.c_str());
        if (param.then) leakproof_then(api, param.then->c_str());
    }
};

} // namespace detail
} // namespace leakproof

#endif
