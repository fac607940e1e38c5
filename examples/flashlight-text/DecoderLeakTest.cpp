// Checks Flashlight Text's lexicon decoder, in GoogleTest as its own tests are.

#include <gtest/gtest.h>

#include <flashlight/lib/text/decoder/LexiconDecoder.h>
#include <flashlight/lib/text/decoder/lm/ZeroLM.h>
#include <leakproof.hpp>

using namespace fl::lib::text;
using namespace std::chrono_literals;
using leakproof::range;

namespace {

constexpr int kTokens = 8, kSilence = 0, kBlank = kTokens - 1;

// Each frame is sure of the next token.
std::vector<float> speak(int frames) {
    std::vector<float> emissions(frames * kTokens, -3);
    for (int frame = 0; frame < frames; frame++) emissions[frame * kTokens + frame % kTokens] = 0;
    return emissions;
}

// It shares ownership of the trie, which is therefore no parent.
std::unique_ptr<LexiconDecoder> newDecoder(const TriePtr& trie, int beam) {
    LexiconDecoderOptions options{};
    options.beamSize = beam;
    options.beamSizeToken = kTokens;
    options.beamThreshold = 25;
    options.unkScore = kNegativeInfinity;
    options.criterionType = CriterionType::CTC;
    return std::make_unique<LexiconDecoder>(options, trie, std::make_shared<ZeroLM>(), kSilence, kBlank, -1, std::vector<float>(), false);
}

void readBest(const LexiconDecoder& decoder) { decoder.getBestHypothesis(); }

// Whole utterances only.
leakproof::Api declare() {
    // A trie is meant to grow with new words, so there are few.
    const auto first = range("first", 1, 6), second = range("second", 1, 6);
    leakproof::Api api;
    api.save(false).time(20s).handle<std::unique_ptr<LexiconDecoder>>("decoder");
    api.op("new_trie", [] { return std::make_shared<Trie>(kTokens, kSilence); });
    api.op("insert", [](Trie& trie, int a, int b) { return trie.insert({a, b}, a * 10 + b, 0) != nullptr; }, first, second);
    api.op("insert_bad_token", [](Trie& trie) { trie.insert({1, -1}, 0, 0); }).may_fail();
    api.op("search", [](const TriePtr& trie, int a, int b) { trie->search({a, b}); }, first, second);
    api.op("smear", [](Trie& trie) { trie.smear(SmearingMode::MAX); });
    api.op("new_decoder", newDecoder, range("beam", 1, 50));
    api.op("decode", [](LexiconDecoder& it, int n) { it.decode(speak(n).data(), n, kTokens); }, range("frames", 1, 20))
        .when("new", "ended")
        .then("ended");
    api.op("best", readBest).when("ended");
    return api;
}

} // namespace

TEST(DecoderLeakTest, ThePlainCycleIsClean) {
    const leakproof::Report report = declare().check();
    EXPECT_TRUE(report.clean()) << report;
}

TEST(DecoderLeakTest, AStreamThatIsNeverPrunedGrows) {
    leakproof::Api api = declare();
    api.op("begin", &LexiconDecoder::decodeBegin).when("new", "ended").then("streaming");
    api.op("step", [](LexiconDecoder& it, int n) { it.decodeStep(speak(n).data(), n, kTokens); }, range("frames", 1, 20))
        .when("streaming");
    api.op("best_so_far", readBest).when("streaming");
    api.op("prune", [](LexiconDecoder& it) { it.prune(); }).when("streaming");
    api.op("end", &LexiconDecoder::decodeEnd).when("streaming").then("ended");
    const leakproof::Report report = api.check();
    std::cout << report << '\n';
    const auto findings = report.findings();
    EXPECT_TRUE(std::any_of(findings.begin(), findings.end(), [](const leakproof::Finding& it) {
        return it.kind == "growth" && it.trace.find("begin(decoder0)\nrepeat {\n    step(") != std::string::npos;
    }));
}
