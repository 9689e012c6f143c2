// A C++ peer for FlatWriter and FlatReader, for little-endian machines. It reads a job on standard
// input, and answers on standard output.
#include <cstdint>
#include <cstring>
#include <iostream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <vector>

class Reader {
public:
    explicit Reader(std::string bytes) : bytes_(std::move(bytes)) {}

    template <class T> T scalar() {
        T value;
        std::memcpy(&value, take(1, sizeof(T)), sizeof(T));
        return value;
    }

    template <class T> std::vector<T> vector() {
        const auto count = scalar<std::uint64_t>();
        const char* start = take(count, sizeof(T));
        std::vector<T> values(count);
        if (count) std::memcpy(values.data(), start, count * sizeof(T));
        return values;
    }

    bool finished() const { return at_ == bytes_.size(); }

private:
    const char* take(std::uint64_t count, std::size_t each) {
        // Divides, because count * each can wrap around.
        if (count > (bytes_.size() - at_) / each) throw std::out_of_range("the data ends early");
        at_ += count * each;
        return bytes_.data() + at_ - count * each;
    }

    std::string bytes_;
    std::size_t at_ = 0;
};

template <class T> void put(const T& value) {
    std::cout.write(reinterpret_cast<const char*>(&value), sizeof(T));
}

template <class T> void put(const std::vector<T>& values) {
    put<std::uint64_t>(values.size());
    for (const T& value : values) put(value);
}

struct Move {
    std::uint16_t code;
    double score;
};

int main() try {
    Reader job(std::string(std::istreambuf_iterator<char>(std::cin), {}));
    const auto negate = job.scalar<bool>();
    const auto offset = job.scalar<std::int32_t>();
    const auto weights = job.vector<std::int16_t>();
    auto moves = job.vector<Move>();
    if (!job.finished()) throw std::length_error("bytes are left over");

    std::int64_t total = offset;
    for (const auto weight : weights) total += weight;
    for (Move& move : moves) move.score *= negate ? -1 : 1;
    put(total);
    put(moves);
    put(std::vector<std::int16_t>(weights.rbegin(), weights.rend()));
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
