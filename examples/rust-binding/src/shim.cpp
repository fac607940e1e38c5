// Flashlight Text's lexicon decoder as C functions. One that fails returns null or false.

#include <flashlight/lib/text/decoder/LexiconDecoder.h>
#include <flashlight/lib/text/decoder/lm/ZeroLM.h>

using namespace fl::lib::text;

// The same as in lib.rs.
constexpr int TOKENS = 8, SILENCE = 0, BLANK = TOKENS - 1;

// An exception must not unwind into Rust. Where nothing but a lack of memory can raise one,
// `noexcept` ends the process.
template <class Call> static auto guarded(Call call) noexcept -> decltype(call()) {
    try {
        return call();
    } catch (...) {
        return {};
    }
}

extern "C" {

TriePtr* shim_trie_new() noexcept { return new TriePtr(std::make_shared<Trie>(TOKENS, SILENCE)); }

void shim_trie_free(TriePtr* trie) { delete trie; }

bool shim_insert(TriePtr* trie, const int* tokens, size_t length, int word) {
    return guarded([&] { return (*trie)->insert({tokens, tokens + length}, word, 0) != nullptr; });
}

bool shim_search(TriePtr* trie, const int* tokens, size_t length) {
    return guarded([&] { return (*trie)->search({tokens, tokens + length}) != nullptr; });
}

void shim_smear(TriePtr* trie) noexcept { (*trie)->smear(SmearingMode::MAX); }

// The decoder shares ownership of the trie.
LexiconDecoder* shim_decoder_new(const TriePtr* trie, int beam) noexcept {
    LexiconDecoderOptions options{};
    options.beamSize = beam;
    options.beamSizeToken = TOKENS;
    options.beamThreshold = 25;
    options.unkScore = kNegativeInfinity;
    options.criterionType = CriterionType::CTC;
    auto model = std::make_shared<ZeroLM>();
    return new LexiconDecoder(options, *trie, model, SILENCE, BLANK, -1, {}, false);
}

void shim_decoder_free(LexiconDecoder* decoder) { delete decoder; }

size_t shim_decode(LexiconDecoder* decoder, const float* emissions, int frames) noexcept {
    return decoder->decode(emissions, frames, TOKENS).size();
}

void shim_begin(LexiconDecoder* decoder) noexcept { decoder->decodeBegin(); }

void shim_step(LexiconDecoder* decoder, const float* emissions, int frames) noexcept {
    decoder->decodeStep(emissions, frames, TOKENS);
}

void shim_prune(LexiconDecoder* decoder) noexcept { decoder->prune(); }

void shim_end(LexiconDecoder* decoder) noexcept { decoder->decodeEnd(); }

int shim_last_word(const LexiconDecoder* decoder) noexcept {
    int last = -1;
    for (int word : decoder->getBestHypothesis().words) {
        last = word < 0 ? last : word;
    }
    return last;
}

}
